import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compileInPlace } from '../../engine/index.ts';
import { expectClose } from '../support/close.ts';

const names = { vectors: ['a', 'b', 'c'], scalars: ['rate'] };
const compute = ({ a, b, c, rate }) => ({
  a: tf.sub(a, tf.div(tf.mul(b, rate), tf.add(tf.sqrt(tf.square(c)), 1e-1))),
  b: a,
});

test.each(['onnx', 'reference'])(
  'any range of vectors of any length is updated in place, from their old values: %s',
  async (engine) => {
    await fc.assert(
      fc.asyncProperty(
        fc.float32Array({ minLength: 1, maxLength: 21, min: -2, max: 2, noNaN: true }),
        fc.nat(),
        fc.nat(),
        async (values, first, count) => {
          const start = first % values.length;
          const end = start + 1 + (count % (values.length - start));
          const inRange = (old, next) => old.map((value, i) => (i >= start && i < end ? next(value, i) : value));
          const { vectors, run } = await compileInPlace({ length: values.length, ...names, compute }, engine);
          const [a, b, c] = [values, values.toReversed(), values.map((value) => value - 1)];
          for (const [name, old] of Object.entries({ a, b, c })) vectors[name].set(old);
          await run([0.5], start, end);
          expectClose(
            vectors.a,
            inRange(a, (value, i) => value - (0.5 * b[i]) / (Math.abs(c[i]) + 0.1)),
            1e-5,
          );
          expect([vectors.b, vectors.c]).toEqual([inRange(b, (_, i) => a[i]), c]);
        },
      ),
      { numRuns: 25 },
    );
  },
);

test('an operation that has no form in place is refused by name', async () => {
  await expect(compileInPlace({ length: 4, ...names, compute: ({ a }) => ({ a: tf.tanh(a) }) })).rejects.toThrow(
    /Tanh cannot/,
  );
});
