/** PEPE's Table 1: a projection, BiGRU layers, a classifier for each frame, and pooling for the clip. */
import * as tf from '@tensorflow/tfjs-core';
import { biGruLayers } from './gru.ts';
import type { Head, HeadShape } from './head.ts';
import {
  averageSteps,
  dense,
  denseWeights,
  frameMask,
  interpolateSteps,
  mixParts,
  mixWeights,
  swapAxes,
} from './layers.ts';
import { POOLINGS } from './pooling.ts';

export function biGruHead(shape: HeadShape): Head {
  const { inputFrames, mix, classes, windowSeconds, projection, hidden, layers, frameSeconds } = shape;
  const width = shape.width / mix;
  const pooling = POOLINGS[shape.pooling];
  const frames = Math.max(1, Math.floor(windowSeconds / frameSeconds + 1e-6));
  const inputSteps = Math.min(inputFrames, frames);
  const steps = shape.upsample === 'before' ? frames : inputSteps;
  const stepSeconds = steps === frames ? frameSeconds : windowSeconds / steps;
  const gru = biGruLayers({ inputs: projection, hidden, layers, inputSteps, steps });
  const outputs = pooling.learned ? ['classify', 'attend'] : ['classify'];

  return {
    frames,
    frameSeconds,
    weights: Object.assign(
      mixWeights(mix),
      denseWeights('project', width, projection),
      gru.weights,
      ...outputs.map((name) => denseWeights(name, 2 * hidden, classes)),
    ),
    macs: inputFrames * width * projection + gru.macs + outputs.length * steps * 2 * hidden * classes,

    forward(weights, { x, valid, dropout }) {
      const stepMask = swapAxes(frameMask(valid, steps, stepSeconds));
      let h = averageSteps(swapAxes(dense(weights, 'project', dropout(mixParts(weights, x)))), inputSteps); // [inputSteps, B, projection]
      if (shape.activation === 'relu') h = tf.relu(h);
      h = dropout(gru.forward(weights, h, stepMask)); // [steps, B, 2·hidden]
      const logits = (name: string) =>
        swapAxes(interpolateSteps(dense(weights, name, h), frames, frameSeconds / stepSeconds));
      const scores = tf.sigmoid(logits('classify')); // [B, T, C]
      const mask = frameMask(valid, frames, frameSeconds);
      return { frames: scores, clip: pooling.pool(scores, mask, () => logits('attend')) };
    },
  };
}
