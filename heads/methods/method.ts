import type { Tensor } from '@tensorflow/tfjs-core';
import type { Drop } from '../dropout.ts';
import type { Prediction } from '../head.ts';
import type { TrainSettings } from '../settings.ts';

/** How the student is compared with the target. */
export interface Terms {
  loss: TrainSettings['consistency'];
  /** Turns the target's probabilities into labels. */
  label?(probabilities: Tensor): Tensor;
  /** For the frames, their pooled score, and the AT adapter's. */
  weights: { frames: number; clip: number; at: number };
}

/** A way to learn without labels: the student's predictions are pulled towards a target that gets no gradient. */
export interface Method {
  /** Whether it needs a moving average of the student's weights. */
  averages: boolean;
  /** Whether the average is given and stays, covers every window, and stands in for the labels. */
  distills?: boolean;
  /** In place of the `consistency` settings. */
  terms?(settings: TrainSettings): Terms;
  /** Changes what the student sees of the windows. The target always sees them clean. */
  perturb?(x: Tensor, drop: Drop, settings: TrainSettings): Tensor;
  target(predictWith: { student(): Prediction; average(): Prediction }): Prediction;
}
