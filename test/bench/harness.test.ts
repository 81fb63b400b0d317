import { expect, test } from 'vitest';
import { markdownTable, run } from '../../bench/harness.ts';
import { median } from '../../data/statistics.ts';

test('a ratio above one always favours pepe', () => {
  const table = markdownTable([
    { what: 'step', pepe: 100, peer: 250, unit: 'ms', goal: 2 },
    { what: 'reading', pepe: 100, peer: 250, unit: 'clips/s', moreIsBetter: true, goal: 2 },
    { what: 'start', pepe: 0.12345, unit: 's' },
  ]);
  expect(table.split('\n').slice(2)).toEqual([
    '| step | 100 | 250 | ms | 2.5 | 2, met |',
    '| reading | 100 | 250 | clips/s | 0.4 | 2, **missed** |',
    '| start | 0.123 | – | s | – | – |',
  ]);
});

test('the median of odd and even counts', () => {
  expect([median([10, 9, 200]), median([4, 1, 30, 2])]).toEqual([10, 3]);
});

test('a program gives the JSON of its last line, or fails with its own words', async () => {
  const node = (program) => run(process.execPath, ['-e', program]);
  expect((await node('console.log("loading\\n[1]")')).json).toEqual([1]);
  await expect(node('console.error(6 * 7); process.exit(3)')).rejects.toThrow('ended with 3:\n42');
});
