/** What a family of encoders makes of a checkpoint: stages that are plain functions of tensors. */
import type { Tensor } from '@tensorflow/tfjs-core';
import type { Checkpoint } from './checkpoints/checkpoint.ts';
import type { Stored } from './checkpoints/stored.ts';

/**
 * A model's tensors by name. In every family those of block `i`, from 0, are `blocks.i.…`, the final norm's `norm.…`, the
 * tagger's `head.…` and the spectrogram's statistics `bands.…`; the others are the stem's.
 */
export type Weights = (name: string) => Tensor;

/** Every family's spectrogram has a frame each 10 ms. */
export const FRAME_SECONDS = 0.01;

export type Parameters = Record<string, Stored>;

/** How a window's tokens are laid out: `leading` class tokens, then `columns` in time of `rows` in frequency each. */
export interface Grid {
  leading: number;
  columns: number;
  rows: number;
  /** Column c stands for the `hopSeconds` from `startSeconds + c · hopSeconds`. */
  startSeconds: number;
  hopSeconds: number;
}

export interface Model {
  sampleRate: number;
  maxHertz: number;
  /** Of the spectrogram. */
  bands: number;
  /** What a frequency mask writes over the features; by default their mean in the window. */
  maskValue?: number;
  width: number;
  layers: number;
  parameters: Parameters;
  grid(samples: number): Grid;
  /** Waveforms [batch, samples] to log-mel features [batch, time, bands]. */
  frontEnd(waveforms: Tensor): Tensor;
  /** Features to the first block's tokens [batch, tokens, width]. */
  stem(features: Tensor, weights: Weights): Tensor;
  /** The blocks for sequences of `length` tokens; they may share work, such as a position bias. */
  blocks(weights: Weights, length: number): (tokens: Tensor, index: number) => Tensor;
  /** What follows the last block. */
  finalNorm(tokens: Tensor, weights: Weights): Tensor;
  /** The checkpoint's own head, from the last layer's tokens to probabilities [batch, classes]. */
  classify?: (tokens: Tensor, weights: Weights) => Tensor;
}

export type Family = (checkpoint: Checkpoint) => Model;
