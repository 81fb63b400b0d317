import * as tf from '@tensorflow/tfjs-core';
import type { Method } from './method.ts';

const CLIP_WEIGHT = 0.5;

/**
 * The second stage of PaSST-SED's self-distilled mean teacher, equations 5 and 6 at the paper's temperature of 1.
 * A new student learns from the first stage's moving average, and from nothing else.
 */
export const sdmt: Method = {
  averages: true,
  distills: true,
  target: ({ average }) => average(),
  terms: ({ distill }) => ({
    loss: distill === 'hard' ? 'bce' : 'mse',
    label: distill === 'hard' ? (p) => tf.cast(tf.greater(p, 0.5), 'float32') : undefined,
    weights: { frames: 1, clip: CLIP_WEIGHT, at: CLIP_WEIGHT },
  }),
};
