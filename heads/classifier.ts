/** The end of a recurrent head: from the BiGRU's states to each frame's scores, and to their pooled score. */
import * as tf from '@tensorflow/tfjs-core';
import type { Head, HeadShape, Prediction } from './head.ts';
import { denseWeights } from './layers.ts';
import { POOLINGS } from './pooling.ts';

/** For a GRU of `steps` steps. `macs` are those of one window. */
export function frameClassifier({ pooling, hidden, classes }: HeadShape, steps: number) {
  const { learned, pool } = POOLINGS[pooling];
  const outputs = learned ? ['classify', 'attend'] : ['classify'];
  const weights: Head['weights'] = Object.assign({}, ...outputs.map((name) => denseWeights(name, 2 * hidden, classes)));
  return {
    weights,
    macs: outputs.length * steps * 2 * hidden * classes,
    /** `logits` runs the named layer, and gives [B, T, C]. The mask is [B, T, 1]. */
    predict(logits: (name: string) => tf.Tensor, mask: tf.Tensor): Prediction {
      const frames = tf.sigmoid(logits('classify'));
      return { frames, clip: pool(frames, mask, () => logits('attend')) };
    },
  };
}
