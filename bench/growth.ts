/** Whole commands on 1,500 clips, beside the same on 15,000. The ratio is the growth: 10 would be in proportion. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Random } from '../data/random.ts';
import { writeScoreFolder } from '../data/score-tables.ts';
import { roundTime } from '../data/score-tracks.ts';
import type { ClipScores } from '../data/scores.ts';
import type { Bench, Benchmark } from './harness.ts';
import { CLASSES, CLIP_SECONDS, clipNames, eventsOf, makeOnce, strongTable, syntheticData } from './size-data.ts';
import { measurePepe } from './size-usage.ts';

const [SMALL, LARGE] = [1500, 15_000];
const FRAMES = 156;
const TIMES = Float64Array.from({ length: FRAMES + 1 }, (_, t) => roundTime((t * CLIP_SECONDS) / FRAMES));

/** A fair detector's scores: each class's logit wanders, and is higher during its events. */
function scoresOf(name: string): ClipScores {
  const random = new Random('scores', name);
  const events = eventsOf(name);
  const values = new Float64Array(FRAMES * CLASSES.length);
  for (const [c, label] of CLASSES.entries()) {
    const own = events.filter((event) => event.label === label);
    for (let t = 0, drift = 0; t < FRAMES; t++) {
      drift = 0.9 * drift + random.uniform(-1, 1);
      const isOn = own.some(({ onset, offset }) => onset < TIMES[t + 1] && TIMES[t] < offset);
      values[t * CLASSES.length + c] = Math.round(1e8 / (1 + Math.exp((isOn ? -2 : 4) - drift))) / 1e8;
    }
  }
  return { name, times: TIMES, values };
}

async function scoreArguments(work: string, clips: number): Promise<string[]> {
  const folder = join(work, `scores-${clips}`);
  const [scores, labels, durations] = ['scores', 'labels.tsv', 'durations.tsv'].map((name) => join(folder, name));
  await makeOnce(folder, () => {
    const names = clipNames('clip', clips);
    writeFileSync(labels, strongTable(names));
    writeFileSync(durations, `filename\tduration\n${names.map((name) => `${name}\t${CLIP_SECONDS}\n`).join('')}`);
    return writeScoreFolder(scores, { classes: CLASSES, clips: names.map(scoresOf) });
  });
  return ['--scores', scores, '--labels', labels, '--durations', durations];
}

/** The commands in the order that a user meets them, in a new project with an empty cache. */
async function measureAll(bench: Bench, clips: number) {
  const data = await syntheticData(bench.work, clips);
  const scored = await scoreArguments(bench.work, clips);
  const cwd = bench.scratch();
  const models = { sed: { embedding: 'mel', maxSteps: 100, maxEpochs: 1, selfTrain: 0 } };
  writeFileSync(join(cwd, 'pepe.yaml'), JSON.stringify({ data, embeddings: { mel: { encoder: 'log-mel' } }, models }));
  const measure = async (what: string, ...args: string[]) => {
    const usage = await measurePepe(bench, args, cwd);
    console.error(`${what} on ${clips} clips: ${usage.cpuSeconds.toFixed(2)} s of CPU time`);
    return { what, ...usage };
  };
  const first = [
    await measure('`pepe check`, the first time', 'check'),
    await measure('`pepe extract` of log-mel', 'extract', '--device', 'cpu'),
  ];
  await bench.pepe(['run'], { cwd });
  return [
    ...first,
    await measure('`pepe run` with nothing to do', 'run'),
    await measure('`pepe report`', 'report'),
    await measure('`pepe score` of frame scores', 'score', ...scored),
  ];
}

export const benchmark: Benchmark = async (bench) => {
  const [small, large] = [await measureAll(bench, SMALL), await measureAll(bench, LARGE)];
  const sizes = `on ${SMALL.toLocaleString('en')} clips, beside ${LARGE.toLocaleString('en')}`;
  return small.flatMap(({ what, seconds, peakMegabytes }, i) => [
    { what: `${what}: time ${sizes}`, pepe: seconds, peer: large[i].seconds, unit: 's' },
    { what: `${what}: peak memory ${sizes}`, pepe: peakMegabytes, peer: large[i].peakMegabytes, unit: 'MB' },
  ]);
};
