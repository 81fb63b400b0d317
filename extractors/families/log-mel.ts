/** An encoder without weights: 64 log-mel bands every 10 ms, scaled to about unit size. */
import * as tf from '@tensorflow/tfjs-core';
import { centredFrameCount, centredMelPower, hann, type Spectrum, withoutLast } from '../mel.ts';
import type { Model } from '../model.ts';

const SPECTRUM: Spectrum = {
  sampleRate: 16000,
  window: hann(512, 'periodic'),
  fftSize: 512,
  hop: 160,
  bank: { scale: 'htk', bands: 64, lowHertz: 0, highHertz: 8000 },
};

export const logMel = (): Model => ({
  sampleRate: SPECTRUM.sampleRate,
  maxHertz: SPECTRUM.bank.highHertz,
  bands: SPECTRUM.bank.bands,
  width: SPECTRUM.bank.bands,
  layers: 1,
  parameters: {},
  grid: (samples) => ({
    leading: 0,
    columns: centredFrameCount(samples, SPECTRUM.hop) - 1,
    rows: 1,
    startSeconds: 0,
    hopSeconds: SPECTRUM.hop / SPECTRUM.sampleRate,
  }),
  frontEnd: (waveforms) => tf.div(tf.add(tf.log(tf.add(centredMelPower(waveforms, SPECTRUM), 1e-5)), 4.5), 5),
  stem: withoutLast,
  blocks: () => (tokens) => tokens,
  finalNorm: (tokens) => tokens,
});
