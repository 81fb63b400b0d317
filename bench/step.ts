/** One mean-teacher step of the paper's BiGRU, batch assembly included, beside the fastest of PyTorch's three forms. */

import { median } from '../data/statistics.ts';
import { compileStep } from '../heads/step.ts';
import { train } from '../heads/train.ts';
import type { Benchmark, Row } from './harness.ts';
import { syntheticTask } from './synthetic.ts';

const SHAPES = [
  [62, 1344],
  [62, 192],
  [62, 3136],
  [496, 768],
];
const [EPOCH_STEPS, EPOCHS, ROUNDS] = [6, 4, 3];

export async function stepMilliseconds(...task: Parameters<typeof syntheticTask>): Promise<number> {
  const [sizes, more] = task;
  const schedule = { epochSteps: EPOCH_STEPS, maxSteps: EPOCH_STEPS * EPOCHS, ...more };
  const { network, settings, batches } = await syntheticTask(sizes, schedule);
  const stepper = await compileStep(network, batches, settings);
  const ends: number[] = [];
  await train({ network, settings, batches, stepper, validate: async () => ends.push(performance.now()) });
  await stepper.close();
  // The first epoch loads the graph.
  return median(ends.slice(1).map((end, i) => (end - ends[i]) / schedule.epochSteps));
}

export const benchmark: Benchmark = async (bench) => {
  const rows: Row[] = [];
  for (const [inputFrames, width] of SHAPES) {
    // A shared machine has slow spells, so the two sides take turns and each keeps its best round.
    const rounds: Record<string, number>[] = [];
    while (rounds.length < ROUNDS) {
      const pepe = await stepMilliseconds({ head: 'bigru', inputFrames, width, classes: 10 });
      const flags = ['--frames', `${inputFrames}`, '--width', `${width}`, '--steps', `${EPOCH_STEPS}`];
      rounds.push({ pepe, ...(await bench.peer<Record<string, number>>('step.py', flags)).json });
    }
    console.error(`${inputFrames}×${width}: ${JSON.stringify(rounds)}`);
    const least = (...forms: string[]) => Math.min(...rounds.flatMap((round) => forms.map((form) => round[form])));
    const row = (form: string, peer: number) =>
      rows.push({
        what: `BiGRU step, ${inputFrames}×${width}, ${form}`,
        pepe: least('pepe'),
        peer,
        unit: 'ms',
        goal: 2,
      });
    row("PyTorch's fastest", least('paper', 'tuned', 'tuned_bfloat16'));
    row("PyTorch's float32", least('paper', 'tuned'));
  }
  return rows;
};
