/** PEPE's Table 2: two linear layers around a mean over time. The first is linear, so the mean can go before it. */
import * as tf from '@tensorflow/tfjs-core';
import type { Tensors } from '../engine/index.ts';
import type { Head, HeadShape } from './head.ts';
import { affine, dense, denseWeights, meanOfAudio, mixParts, mixWeights } from './layers.ts';

export function linearHead({
  inputFrames,
  width,
  mix,
  classes,
  windowSeconds,
  projection,
  activation,
}: HeadShape): Head {
  function logits(weights: Tensors, x: tf.Tensor): tf.Tensor {
    const classify = (h: tf.Tensor) => dense(weights, 'classify', h);
    if (activation === 'relu') return classify(tf.relu(dense(weights, 'project', x)));
    if (classes >= x.shape[0]) return classify(dense(weights, 'project', x));
    // With fewer classes than windows, it is cheaper to multiply the two layers together first.
    return affine(
      x,
      tf.matMul(weights['project.weight'], weights['classify.weight']),
      classify(weights['project.bias']),
    );
  }

  return {
    frames: 1,
    frameSeconds: windowSeconds,
    weights: {
      ...mixWeights(mix),
      ...denseWeights('project', width / mix, projection),
      ...denseWeights('classify', projection, classes),
    },
    macs: inputFrames * width + projection * (width / mix + classes),

    summarize: (x, valid) => meanOfAudio(x, valid, windowSeconds),

    forward(weights, { x, dropout }) {
      const frames = tf.sigmoid(logits(weights, dropout(mixParts(weights, x))));
      return { frames, clip: tf.squeeze(frames, [1]) };
    },
  };
}
