/** PaSST-SED's Figure 2 and Tables 2 to 4 on whisper-tiny, with a narrower GRU and a short schedule. Finished runs are kept. */
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { keyOf } from '../data/keys.ts';
import type { RunResult } from '../pipeline/index.ts';
import type { Benchmark, Row } from './harness.ts';
import { dataSection } from './stack.ts';

const SHORT = {
  embedding: 'tiny',
  recipe: 'passt-sed',
  method: 'mean-teacher',
  hidden: 64,
  maxEpochs: 4,
  learningRate: 0.003,
  encoderLearningRate: 0.0001,
  startLogit: -2.5,
  shards: 2,
};
const BASELINE = { sedLayer: 2, atLayer: 'none', finetune: 1 };
const TASK_AWARE = { sedLayer: 2, atLayer: 3, finetune: 2 };

const MODELS = {
  // Frozen and independent, the two adapters are two separate models on one layer.
  ...Object.fromEntries(
    [1, 2, 3, 4].map((layer) => [`layer-${layer}`, { sedLayer: layer, atLayer: layer, clipTeacher: 'independent' }]),
  ),
  baseline: BASELINE,
  'baseline-soft': { ...BASELINE, method: 'sdmt' },
  ...Object.fromEntries(
    ['fusion', 'sed', 'at', 'independent'].map((clipTeacher) => [clipTeacher, { ...TASK_AWARE, clipTeacher }]),
  ),
  ...Object.fromEntries(['soft', 'hard'].map((distill) => [distill, { ...TASK_AWARE, method: 'sdmt', distill }])),
  frozen: { ...TASK_AWARE, finetune: 'none', seeds: 3 },
  whole: { ...TASK_AWARE, finetune: 'all' },
};

export const benchmark: Benchmark = async (bench) => {
  const data = await bench.data();
  const [cwd, preset] = [join(bench.work, `ablations-${keyOf(data)}`), bench.scratch()];
  await bench.pepe(['init', data, '--preset', 'passt-sed', '--encoder', 'whisper-tiny'], { cwd: preset });
  const { embeddings, models } = parse(readFileSync(join(preset, 'pepe.yaml'), 'utf8'));
  const { postprocess } = models.sed;
  const project = {
    data: dataSection(data),
    embeddings: { tiny: embeddings['whisper-tiny'] },
    models: Object.fromEntries(Object.entries(MODELS).map(([name, own]) => [name, { ...SHORT, ...own, postprocess }])),
  };
  mkdirSync(cwd, { recursive: true });
  writeFileSync(join(cwd, 'pepe.yaml'), JSON.stringify(project));
  const run = async (...flags: string[]) =>
    (await bench.pepe<RunResult[]>(['run', '--device', 'cpu', '--json', ...flags], { cwd })).json;
  const masked = await run();
  const plain = await run(
    ...Object.keys(MODELS).flatMap((name) => ['--set', `models.${name}.postprocess.weakMask=false`]),
  );
  const runsOf = (results: RunResult[]) => results.flatMap((result) => result.seeds ?? result);
  return runsOf(masked).flatMap(({ name, test, energy }, i): Row[] => {
    const figures = {
      'PSDS-1': test?.psds1,
      'PSDS-1 class mean': test?.classMean.psds1,
      'that without weak masking': runsOf(plain)[i].test?.classMean.psds1,
      'event F1': test?.eventF1,
      'clip F1': test?.clipF1,
      kWh: energy.kwh,
    };
    return Object.entries(figures).map(([what, pepe = Number.NaN]) => ({ what: `${name}, ${what}`, pepe, unit: '' }));
  });
};
