import * as tf from '@tensorflow/tfjs-core';
import { expect, test } from 'vitest';
import { compile } from '../../engine/index.ts';

test('a call counts as busy while it runs, so that long steps get their share of the energy', async () => {
  const program = await compile({ inputs: { x: { shape: [2] } }, compute: ({ x }) => ({ y: tf.square(x) }) });
  expect(program.busySeconds).toBe(0);
  const call = program.run({ x: Float32Array.of(1, 2) });
  expect(program.busySeconds).toBeGreaterThan(0);
  await call;
  const total = program.busySeconds;
  await new Promise((resolve) => setTimeout(resolve, 5));
  expect(program.busySeconds).toBe(total);
  await program.close();
});
