import * as tf from '@tensorflow/tfjs-core';
import { expect, test } from 'vitest';
import { compile, memoryOptions } from '../../engine/index.ts';
import { THREADS } from '../../engine/pool.ts';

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

test('calls of gigabytes take two cores each and a part of the memory, and give the same values', async () => {
  expect(memoryOptions(1e6).large).toBe(false);
  expect(memoryOptions(1e15)).toEqual({ threads: 1, large: true });
  const computation = { inputs: { x: { shape: [2] } }, compute: ({ x }) => ({ y: tf.square(x) }) };
  const program = await compile(computation, { large: true });
  expect(program.concurrency).toBe(Math.ceil(THREADS / 2));
  expect([...(await program.run({ x: Float32Array.of(1, 2) })).y]).toEqual([1, 4]);
  await program.close();
});
