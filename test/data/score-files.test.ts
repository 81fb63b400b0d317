import { readdirSync, readFileSync, symlinkSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { readScores, writeScores } from '../../data/score-store.ts';
import { readScoreFolder, writeScoreFolder } from '../../data/score-tables.ts';
import { clipOf } from '../metrics/cases.ts';
import { scratch } from '../support/files.ts';

const CLASSES = ['__proto__', 'a, "b"', '=SUM(A1)', 'Kröte\t1', 'onset'];
const VALUES = [1e-30, 0.1 + 0.2, Math.fround(0.3), -4, 1 - 2 ** -53];
const named = (...names) => ({ classes: ['a'], clips: names.map((name) => clipOf(name, [[0.5]])) });

describe('a folder of score tables', () => {
  test('gives back every bit and every class name', async () => {
    const folder = scratch();
    const clip = clipOf(
      'site 1/Y0_30.000_40.000',
      VALUES.map((value) => [value, 0]),
      0.064,
    );
    await writeScoreFolder(folder, { classes: CLASSES, clips: [{ ...clip, name: `${clip.name}.wav` }] });
    expect(await readScoreFolder(folder)).toEqual({ classes: CLASSES, clips: [clip] });
    expect(readFileSync(join(folder, `${clip.name}.tsv`), 'utf8')).not.toContain('\t=SUM');
  });

  test('names files as sed_scores_eval does, with the extension only where it tells clips apart', async () => {
    const folder = scratch();
    await writeScoreFolder(folder, named('a.wav', 'b.wav', 'b.flac', 'c_1.000'));
    expect(readdirSync(folder).sort()).toEqual(['a.tsv', 'b.flac.tsv', 'b.wav.tsv', 'c_1.000.tsv']);
    expect(readFileSync(join(folder, 'a.tsv'), 'utf8')).toBe('onset\toffset\ta\n0\t1\t0.5\n');
  });

  test.each([['../out.wav'], ['a/../../out.wav'], ['..\\out.wav'], ['/out.wav'], ['A.wav', 'a.wav']])(
    'is not written for the clip %s',
    async (...names) => {
      const folder = scratch();
      await expect(writeScoreFolder(join(folder, 'scores'), named('fine.wav', ...names))).rejects.toThrow(names[0]);
      expect(readdirSync(folder)).toEqual([]);
    },
  );

  test('is not written through a link that leads out', async () => {
    const [folder, outside] = [scratch(), scratch()];
    symlinkSync(outside, join(folder, 'site'));
    await expect(writeScoreFolder(folder, named('site/day/a.wav'))).rejects.toThrow('leads out');
    expect(readdirSync(outside)).toEqual([]);
  });

  test("is read in any column order, with pandas' index, and as a spreadsheet saves it", async () => {
    const { classes, clips } = await readScoreFolder(
      scratch({
        'a.tsv': 'onset\toffset\tcat\tdog\n0\t0.5\t0.25\t0.75\n',
        'b.tsv': '\tonset\toffset\tdog\tcat\n0\t0\t0.5\t0.75\t0.25\n',
        'c.tsv': '\uFEFFOnset;Offset;cat;dog\r\n0;0,5;0,25;7,5E-1\r\n\r\n',
        '._a.tsv': '\0',
        'notes.txt': 'not a table',
      }),
    );
    expect(classes).toEqual(['cat', 'dog']);
    expect(clips).toEqual(['a', 'b', 'c'].map((name) => clipOf(name, [[0.25], [0.75]], 0.5)));
  });

  test('holds the most classes that a project may have, with long names', async () => {
    const classes = Array.from({ length: 10_000 }, (_, c) => `Genus species ${c}_A common name of some length`);
    const scores = {
      classes,
      clips: [
        clipOf(
          'a',
          classes.map((_, c) => [c / 1e4, 1]),
        ),
      ],
    };
    const folder = scratch();
    await writeScoreFolder(folder, scores);
    expect(await readScoreFolder(folder)).toEqual(scores);
  });

  test.each([
    ['onset\toffset\ta\n0\t1\tnan\n', 'b.tsv:2: the score for "a" "nan" is not a number'],
    ['onset\toffset\ta\n0\t1\t0\n1\t2\n', 'b.tsv:3: the score for "a" is missing'],
    ['onset\toffset\ta\n0\t1\t0\n1.5\t2\t0\n', 'b.tsv:3: the frame starts at 1.5'],
    ['onset\toffset\ta\n1\t1\t0\n', 'b.tsv:2: the frame ends'],
    ['onset\toffset\ta\n0\t1\t0\t0\n', 'b.tsv:2: the row has more cells'],
    ['onset\toffset\ta\ta\n0\t1\t0\t0\n', 'b.tsv:1: a class has two columns'],
    ['onset\toffset\tb\n0\t1\t0\n', 'its classes differ from those of a.tsv in "b", "a"'],
    ['onset\toffset\ta\n', 'b.tsv: the table has no frames'],
    ['0\t1\t0\n', 'b.tsv:1: expected a header'],
    ['b\tonset\toffset\ta\n0\t0\t1\t0\n', 'b.tsv:1: expected a header'],
  ])('refuses %j', async (text, message) => {
    await expect(readScoreFolder(scratch({ 'a.tsv': 'onset\toffset\ta\n0\t1\t0\n', 'b.tsv': text }))).rejects.toThrow(
      message,
    );
  });
});

describe('stored scores', () => {
  const narrow = (clip) => ({ times: clip.times, values: Float32Array.from(clip.values) });
  const wide = clipOf(
    'wide',
    VALUES.map((value) => [value, 1]),
  );
  const scores = {
    classes: CLASSES,
    clips: [
      wide,
      {
        name: 'é/x.wav',
        ...narrow(wide),
        tags: narrow(
          clipOf(
            '',
            VALUES.map(() => [1]),
            2,
          ),
        ),
      },
    ],
  };

  test.each([scores, { classes: ['a'], clips: [] }])('come back as they were', async (set) => {
    const path = join(scratch(), 'scores.parquet');
    await writeScores(path, set);
    expect(await readScores(path)).toStrictEqual(set);
  });

  test('are refused when cut short', async () => {
    const path = join(scratch(), 'scores.parquet');
    await writeScores(path, scores);
    truncateSync(path, 200);
    await expect(readScores(path)).rejects.toThrow('cut short');
  });
});
