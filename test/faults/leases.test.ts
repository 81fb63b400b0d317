import { mkdirSync, readdirSync, utimesSync, writeFileSync } from 'node:fs';
import { constants } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import pLimit from 'p-limit';
import { afterEach, expect, test, vi } from 'vitest';
import { writeAtomically } from '../../data/cache/atomic.ts';
import { inTurn, whileUnused } from '../../data/cache/leases.ts';
import { OWNER } from '../../data/cache/owner.ts';
import { keyOf } from '../../data/keys.ts';
import { scratch } from '../support/files.ts';

const ELSEWHERE = `${'0'.repeat(16)}-1`;
/** No system gives a process so high a number. */
const DEAD = OWNER.replace(/\d+$/, String(2 ** 30));
const STRANGER = OWNER.replace(/\d+$/, String(process.ppid));
afterEach(() => vi.restoreAllMocks());

function touch(path, minutesAgo) {
  const time = new Date(Date.now() - minutesAgo * 60_000);
  writeFileSync(path, '');
  utimesSync(path, time, time);
}

/** A folder that somebody else has a lease on. */
function leased(purpose, owner, minutesAgo) {
  const parent = scratch();
  mkdirSync(join(parent, '.leases'));
  touch(join(parent, '.leases', `${keyOf('a')}.${purpose}.${owner}.0`), minutesAgo);
  return join(parent, 'a');
}

function hasToWait(folder) {
  const stop = new AbortController();
  const options = { onWait: () => stop.abort(), signal: stop.signal };
  return inTurn([folder], options, async () => false).catch(({ name }) => name === 'AbortError');
}

test.each([
  ['a command on another machine', ELSEWHERE, 0, true],
  ['one that has not been heard of for two minutes', ELSEWHERE, 2, false],
  ['a dead one here', DEAD, 0, false],
  ["a stranger that has got a dead one's number", STRANGER, 2, false],
])('whether to wait for %s', async (_, owner, minutesAgo, waits) => {
  const folder = leased('make', owner, minutesAgo);
  expect(await hasToWait(folder)).toBe(waits);
  expect(readdirSync(join(folder, '../.leases'))).toHaveLength(waits ? 1 : 0);
});

test("a machine whose clock is an hour ahead of the file server's does not take a live lease for lapsed", async () => {
  const folder = leased('use', ELSEWHERE, 0);
  vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 3600_000);
  expect(await whileUnused(folder, async () => {})).toBe(false);
});

test('a suspended command keeps its rows from pruning', async () => {
  expect(await whileUnused(leased('use', STRANGER, 600), async () => {})).toBe(false);
});

test('many that want the same folders, in any order, each get their turn alone', async () => {
  const parent = scratch();
  const folders = [join(parent, 'a'), join(parent, 'b')];
  let inside = 0;
  const work = async () => {
    const others = inside++;
    await setTimeout(5);
    inside--;
    return others;
  };
  const turns = [0, 1, 2, 3, 4, 5].map((i) => inTurn(i % 2 ? folders : folders.toReversed(), {}, work));
  expect(await Promise.all(turns)).toEqual([0, 0, 0, 0, 0, 0]);
});

test('work that waits does not hold up other work', async () => {
  const [taken, stop] = [leased('make', ELSEWHERE, 0), new AbortController()];
  const options = { limit: pLimit(1), signal: stop.signal };
  const waiting = inTurn([taken], options, async () => {});
  await inTurn([join(taken, '../b')], options, async () => stop.abort());
  await expect(waiting).rejects.toMatchObject({ name: 'AbortError' });
});

test('a full quota, for which Node 20 has no name, is a full disk', async () => {
  const error = Object.assign(new Error(), { errno: -constants.errno.EDQUOT, code: 'Unknown system error' });
  await expect(writeAtomically(join(scratch(), 'file'), () => Promise.reject(error))).rejects.toThrow(/disk is full/);
});

test("a write clears abandoned temporary files, and nobody else's", async () => {
  const folder = scratch();
  const temporary = (owner, id) => `.pepe-${owner}-0000000${id}.tmp`;
  const kept = { [temporary(ELSEWHERE, 1)]: 60, [temporary(STRANGER, 2)]: 60, '.pepe-notes.tmp': 1e4 };
  const gone = { [temporary(ELSEWHERE, 3)]: 1e4, [temporary(DEAD, 4)]: 0 };
  for (const [name, minutesAgo] of Object.entries({ ...kept, ...gone })) touch(join(folder, name), minutesAgo);
  await writeAtomically(join(folder, 'file'), (file) => file.writeFile('x'));
  expect(readdirSync(folder).sort()).toEqual([...Object.keys(kept), 'file'].sort());
});
