/**
 * Checks PaSST-SED's losses, every gradient and four AdamW steps against PyTorch, on a toy PaSST.
 *
 *     node dist/bench/oracles/tuning.js PYTHON [--golden test/heads/tuning.golden.json]
 */
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fromHalf } from '../../data/half.ts';
import { loadModel } from '../../extractors/load.ts';
import type { Shard } from '../../heads/batches.ts';
import { ROOT, run } from '../harness.ts';
import { type SyntheticTask, sample } from '../synthetic.ts';
import { TEACHER_SCALE, TOY_CASES, tuningOutcome, tuningTask } from '../tuning-task.ts';

const [python, , goldenPath] = process.argv.slice(2);
/** Of the worst difference, and of each weight's error as a share of its own size. Adam blows up the noise in gradients near zero. */
const TOLERANCES = { losses: [1e-4, 1e-4], gradient: [1e-4, 1e-3], moved: [1e-3, 2e-2] };
const golden: Record<string, Record<string, number[]>> = {};
const folder = mkdtempSync(join(tmpdir(), 'pepe-tuning-'));
const twin = () => run(python, [join(ROOT, 'bench/oracles/tuning-twin.py'), folder]);
const read = (name: string) => new Float32Array(Uint8Array.from(readFileSync(join(folder, `torch.${name}`))).buffer);

/** Each example's masked bands. An example is known by its first values. */
function masksOf({ x, network }: SyntheticTask, shards: Shard[]): number[][] {
  const [, steps, width] = network.input(1).shape;
  const firsts = (all: ArrayLike<number>) =>
    Array.from({ length: all.length / (steps * width) }, (_, i) =>
      String([0, 1, 2].map((k) => all[i * steps * width + k])),
    );
  const drawn = shards.flatMap(({ x, hiddenBands }) =>
    firsts(x).map((id, i) => [id, hiddenBands ? [hiddenBands[2 * i], hiddenBands[2 * i + 1]] : [0, 0]] as const),
  );
  return firsts(x).map((id) => [...(new Map(drawn).get(id) ?? [])]);
}

/** The adapters' values, then the encoder's, which the family brings into our layout as it would weights. */
async function flatOf({ network }: SyntheticTask, name: string): Promise<Float32Array> {
  const { model } = await loadModel({ encoder: 'passt', weights: join(folder, `${name}.pt`) });
  const flat = new Float32Array(network.parameters);
  flat.set(read(name));
  const parts = network.encoderParts(flat);
  for (const [weight, stored] of Object.entries(model.parameters)) {
    if (parts[weight]) parts[weight].set(stored.read());
    else if (stored.read().some((value) => value !== 0)) throw new Error(`${weight} learns in PyTorch alone.`);
  }
  return flat;
}

await twin();
for (const [title, toy] of Object.entries(TOY_CASES)) {
  const task = await tuningTask({ encoder: 'passt', weights: join(folder, 'weights.pt') }, toy);
  const { network, x, strong, weak } = task;
  const masks: number[][][] = [];
  const ours = await tuningOutcome(task, (shards) => masks.push(masksOf(task, shards)));
  const facts = {
    names: Object.keys(network.head.weights),
    row: network.backbone?.row,
    teacherScale: TEACHER_SCALE,
    masks,
  };
  writeFileSync(join(folder, 'case.json'), JSON.stringify({ ...toy, ...facts }));
  const weights = network.initialWeights(0).subarray(0, network.headParameters);
  for (const [name, values] of Object.entries({ x: fromHalf(x), strong, weak, weights }))
    writeFileSync(join(folder, name), values);
  await twin();

  golden[title] = {};
  for (const name of ['losses', 'gradient', 'moved'] as const) {
    const theirs = name === 'losses' ? read(name) : await flatOf(task, name);
    const errors = theirs.map((value, i) => Math.abs(value - ours[name][i]));
    const worst = errors.reduce((most, error) => Math.max(most, error));
    const norms = (flat: Float32Array) =>
      (name === 'losses' ? [flat] : Object.values(network.parts(flat))).map((part) =>
        Math.sqrt(part.reduce((sum, value) => sum + value ** 2, 0)),
      );
    const sizes = norms(theirs);
    const share = Math.max(...norms(errors).map((error, i) => error / sizes[i]));
    console.log(
      `${title} ${name}: worst difference ${worst.toExponential(1)}, worst share of a tensor ${share.toExponential(1)}`,
    );
    if (!(worst <= TOLERANCES[name][0] && share <= TOLERANCES[name][1])) process.exitCode = 1;
    golden[title][name] = (name === 'losses' ? [...theirs] : [...sizes, ...sample(theirs)]).map((value) =>
      Number(value.toPrecision(6)),
    );
  }
}
rmSync(folder, { recursive: true });
if (goldenPath) writeFileSync(goldenPath, `${JSON.stringify(golden)}\n`);
