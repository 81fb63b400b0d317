/** Times PaSST-SED's step in a process of its own, whose peak memory is then the step's. Takes a `StepCase` as JSON. */
import type { EncoderChoice } from '../extractors/encoder.ts';
import { startAt } from '../heads/optimizer.ts';
import { compileStep } from '../heads/step.ts';
import { syntheticTask } from './synthetic.ts';
import { tuningTask } from './tuning-task.ts';

export interface StepCase extends EncoderChoice {
  taps: [number, number];
  /** The head's frames, the spectrogram, or the block whose tokens are given. */
  start: 'frames' | 'spectrogram' | number;
  hidden: number;
  /** Strong, weak and unlabelled clips in a batch. */
  each: number;
  steps: number;
}

const { encoder, weights, taps, start, hidden, each, steps }: StepCase = JSON.parse(process.argv[2]);
const [frames, width] = encoder === 'passt' ? [99, 768] : [100, 384];
const more = { hidden, batch: { strong: each, weak: each, unlabeled: each } };
const { network, settings, batches } = await (start === 'frames'
  ? syntheticTask({ head: 'adapters', atInput: 'own', inputFrames: frames, width: 2 * width, classes: 10 }, more)
  : tuningTask(
      { encoder, weights },
      { ...more, taps, frames, shards: each, from: start === 'spectrogram' ? undefined : start },
    ));
const stepper = await compileStep(network, batches, settings);
startAt(stepper.state, network.initialWeights(0));
const times: number[] = [];
for (let step = 1; step <= steps; step++) {
  const began = performance.now();
  const { loss } = await stepper.step(batches.draw(step), step);
  if (!Number.isFinite(loss)) throw new Error(`The loss is ${loss}.`);
  times.push((performance.now() - began) / 1e3);
}
await stepper.close();
console.log(JSON.stringify({ seconds: Math.min(...times), gigabytes: (1024 * process.resourceUsage().maxRSS) / 1e9 }));
