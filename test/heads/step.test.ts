import { describe, expect, test } from 'vitest';
import { learningRateAt, rampAt } from '../../heads/optimizer.ts';
import { compilePredictor } from '../../heads/predict.ts';
import { expectClose } from '../support/close.ts';
import { firstStep, tinyTask } from './support.ts';

const VARIANTS = {
  'mean teacher': {},
  'MSE on all clips': { consistency: 'mse', consistencyOn: 'all', consistencyWeight: 2 },
  'upsampling after one layer, with dropout': { upsample: 'after', layers: 1, dropout: 0.3, method: 'supervised' },
  'fewer frames than the embedding': { frameSeconds: 0.3 },
  'linear softmax after a ReLU': { pooling: 'linear-softmax', activation: 'relu' },
  'a learned mix': { mix: 3 },
  'a linear head on a learned mix': { head: 'linear', mix: 2, activation: 'relu' },
  'max pooling': { pooling: 'max' },
  'UDA on embeddings': { method: 'uda', augment: 'embedding' },
  'adapters on two layers': { head: 'adapters', ratio: 2, atInput: 'own', pooling: 'linear-softmax' },
  'hard distillation of one adapter': { head: 'adapters', ratio: 3, method: 'sdmt', distill: 'hard' },
  'linear mean teacher': { head: 'linear' },
};

describe.each(Object.entries(VARIANTS))('%s', (_, settings) => {
  test('compiled equals plain TensorFlow.js', async () => {
    const task = await tinyTask(settings);
    const [compiled, plain] = [await firstStep(task), await firstStep(task, { engine: 'reference' })];
    expect(compiled.loss).toBeCloseTo(plain.loss, 5);
    expectClose(compiled.gradient, plain.gradient, 1e-5);
  });

  test('what lies in the padding changes nothing', async () => {
    const [zeros, loud] = [
      await firstStep(await tinyTask(settings)),
      await firstStep(await tinyTask(settings, { padding: 3 })),
    ];
    // Averaging four frames into three mixes the last valid one with its neighbour.
    if (settings.frameSeconds) expect(loud.loss).not.toBe(zeros.loss);
    else expectClose(loud.gradient, zeros.gradient, 1e-6);
  });
});

test("the GRU's own backward pass gives the loss's slope", async () => {
  const task = await tinyTask({ shards: 1 });
  const weights = task.network.initialWeights(0);
  const { gradient } = await firstStep(task);
  const length = Math.hypot(...gradient);
  const lossAt = async (by) =>
    (await firstStep(task, { weights: weights.map((w, i) => w + (by * gradient[i]) / length) })).loss;
  expect(((await lossAt(0.01)) - (await lossAt(-0.01))) / 0.02 / length).toBeCloseTo(1, 2);
});

test.each([1, 3, 4])('%i shards add up to the same gradient as two', async (shards) => {
  const [two, other] = [await firstStep(await tinyTask()), await firstStep(await tinyTask({ shards }))];
  expect(other.loss).toBeCloseTo(two.loss, 5);
  expectClose(other.gradient, two.gradient, 1e-6);
});

test("UDA pulls a view's prediction towards the clean window's", async () => {
  const task = await tinyTask({ head: 'linear', method: 'uda', consistency: 'mse' }, { views: true });
  const predictor = await compilePredictor(task.network);
  const scores = await predictor.predict(task.network.initialWeights(0), task.features, [3, 4, 5, 6, 7, 8]);
  await predictor.close();
  const gaps = [0, 1, 2].flatMap((i) => [0, 1].map((c) => (scores[i].clip[c] - scores[i + 3].clip[c]) ** 2));
  const { loss, supervised } = await firstStep(task);
  expect((loss - supervised) / (gaps.reduce((a, b) => a + b) / 6)).toBeCloseTo(1, 2);
});

test("the paper's warm-up is linear, the baseline's exponential, and a cosine ends near zero", () => {
  const paper = { learningRate: 0.001, warmupSteps: 100, maxSteps: 300, ramp: 'linear', decay: 'none' };
  expect([25, 100, 300].map((step) => learningRateAt(step, paper, 0.001))).toEqual([0.00025, 0.001, 0.001]);
  expect(rampAt(50, { ...paper, ramp: 'exponential' })).toBeCloseTo(Math.exp(-1.25), 12);
  expect(rampAt(1, { ...paper, warmupSteps: 0 })).toBe(1);
  expect(learningRateAt(200, { ...paper, decay: 'cosine' }, 0.001)).toBeCloseTo(0.0005, 5);
  expect(learningRateAt(300, { ...paper, decay: 'cosine' }, 0.001)).toBeLessThan(1e-6);
  const passt = { ...paper, warmupSteps: 0, maxSteps: 8000, decay: 'exponential' };
  expectClose(
    [1, 4000, 6000, 8000].map((step) => learningRateAt(step, passt, 1)),
    [1, 1, 0.1 ** 0.5, 0.1],
    1e-3,
  );
});
