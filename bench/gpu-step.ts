/** A head's gradient on a GPU beside the CPU's, in value and in time: what decides where heads train. */
import { compile, type Device } from '../engine/index.ts';
import { prefixed } from '../heads/network.ts';
import { objective } from '../heads/objective.ts';
import { medianSeconds, type Row } from './harness.ts';
import { syntheticTask } from './synthetic.ts';

/** The gradient of the paper's mean-teacher batch at 62×1344. The CPU splits it as training does; a GPU takes it whole. */
async function gradientOn(device: Device, head: 'bigru' | 'linear') {
  const sizes = { head, inputFrames: 62, width: 1344, classes: 10 };
  const { network, settings, batches } = await syntheticTask(sizes, device === 'cpu' ? {} : { shards: 1 });
  const program = await compile(objective(network, batches, settings), { device });
  const [weights, average] = ['weights.', 'average.'].map((prefix, seed) =>
    prefixed(prefix, network.parts(network.initialWeights(seed))),
  );
  const model = { ...weights, ...average, ramp: Float32Array.of(1) };
  const shards = batches.draw(1);
  const step = () => Promise.all(shards.map((shard) => program.run({ ...shard, ...model })));
  try {
    const parts = await step();
    const sum = (name: string) => [
      ...parts[0][name].map((_, i) => parts.reduce((total, part) => total + part[name][i], 0)),
    ];
    const gradient = Object.keys(network.head.weights).flatMap((name) => sum(`gradient.${name}`));
    return { gradient, milliseconds: 1000 * (await medianSeconds(step)) };
  } finally {
    await program.close();
  }
}

export async function compareHeadSteps(device: Device): Promise<{ rows: Row[]; difference: number }> {
  const rows: Row[] = [];
  let difference = 0;
  for (const head of ['linear', 'bigru'] as const) {
    const [cpu, gpu] = [await gradientOn('cpu', head), await gradientOn(device, head)];
    difference = cpu.gradient.reduce(
      (worst, value, i) => Math.max(worst, Math.abs(value - gpu.gradient[i])),
      difference,
    );
    rows.push({
      what: `${head} gradient on ${device}, beside the CPU`,
      pepe: gpu.milliseconds,
      peer: cpu.milliseconds,
      unit: 'ms',
    });
  }
  return { rows, difference };
}
