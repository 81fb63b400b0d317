/**
 * Updates long vectors element by element, in place, as an optimiser does. ONNX Runtime would make a pass over memory
 * for each operation and copy every result out; here the traced operations become one WebAssembly SIMD loop.
 */
import assemble from 'watr/compile';
import { eagerProgram } from './eager.ts';
import { liveNodes, type Value } from './graph.ts';
import type { Computation, EngineName, Tensors } from './program.ts';
import { recordComputation } from './trace.ts';

export interface Update {
  length: number;
  vectors: string[];
  scalars: string[];
  /** The new values of some of the vectors, by name, in +, −, ×, ÷ and √ alone. */
  compute(inputs: Tensors): Tensors;
}

export interface InPlace {
  /** Zeros at first. Read and write them between runs; copy one before it goes to another thread. */
  vectors: Record<string, Float32Array>;
  /** Takes the scalars in their order, and updates the elements from `start` up to `end`. */
  run(scalars: number[], start: number, end: number): Promise<void>;
}

const LANES = 4;
const PAGE_BYTES = 2 ** 16;
/** All of the vectors together, since WebAssembly has 32-bit addresses. */
export const MAX_IN_PLACE_VALUES = 2 ** 30 - PAGE_BYTES;
const INSTRUCTIONS: Record<string, string> = { Add: 'add', Sub: 'sub', Mul: 'mul', Div: 'div', Sqrt: 'sqrt' };
const NEXT = 'next.';

declare const WebAssembly: {
  instantiate(
    bytes: Uint8Array,
  ): Promise<{ instance: { exports: { memory: { buffer: ArrayBuffer }; run(...scalarsAndBytes: number[]): void } } }>;
};

function computationOf({ length, vectors, scalars, compute }: Update): Computation {
  const specs = [
    ...vectors.map((name) => [name, { shape: [length] }]),
    ...scalars.map((name) => [name, { shape: [] }]),
  ];
  return {
    inputs: Object.fromEntries(specs),
    compute: (inputs) => Object.fromEntries(Object.entries(compute(inputs)).map(([name, next]) => [NEXT + name, next])),
  };
}

/** The loop, as WebAssembly text. Vector i starts at byte i·stride. */
function loopOf(update: Update, stride: number): string {
  const { inputs, outputs } = recordComputation(computationOf(update));
  const locals = new Map<Value, string>();
  const [before, body]: string[][] = [[], []];
  const set = (into: string[], value: Value, expression: string) => {
    locals.set(value, `$v${locals.size}`);
    into.push(`(local.set ${locals.get(value)} ${expression})`);
  };
  const get = (value: Value | undefined): string => {
    if (value?.fill !== undefined && !locals.has(value)) set(before, value, `(f32x4.splat (f32.const ${value.fill}))`);
    if (!value || !locals.has(value)) throw new Error('An update in place can only use its inputs and plain numbers.');
    return `(local.get ${locals.get(value)})`;
  };
  const place = (name: string) => `offset=${update.vectors.indexOf(name) * stride} (local.get $at)`;

  for (const [i, name] of update.scalars.entries()) set(before, inputs[name], `(f32x4.splat (local.get ${i}))`);
  for (const name of update.vectors) set(body, inputs[name], `(v128.load ${place(name)})`);
  for (const node of liveNodes(Object.values(outputs))) {
    const operands = node.inputs.map(get).join(' ');
    if (node.op !== 'Identity' && !INSTRUCTIONS[node.op]) throw new Error(`${node.op} cannot run in place.`);
    set(body, node.outputs[0], node.op === 'Identity' ? operands : `(f32x4.${INSTRUCTIONS[node.op]} ${operands})`);
  }
  for (const [name, value] of Object.entries(outputs))
    body.push(`(v128.store ${place(name.slice(NEXT.length))} ${get(value)})`);

  return `(module
    (memory (export "memory") ${Math.ceil((stride * update.vectors.length) / PAGE_BYTES)})
    (func (export "run") ${'(param f32)'.repeat(update.scalars.length)} (param $at i32) (param $end i32)
      ${[...locals.values()].map((name) => `(local ${name} v128)`).join(' ')}
      ${before.join(' ')}
      (loop $each
        ${body.join(' ')}
        (local.set $at (i32.add (local.get $at) (i32.const ${4 * LANES})))
        (br_if $each (i32.lt_u (local.get $at) (local.get $end))))))`;
}

export async function compileInPlace(update: Update, engine: EngineName = 'onnx'): Promise<InPlace> {
  const { length, scalars: scalarNames } = update;
  const vectorsOf = (make: (i: number) => Float32Array) =>
    Object.fromEntries(update.vectors.map((name, i) => [name, make(i)]));
  if (engine === 'onnx') {
    const stride = 4 * LANES * (Math.ceil(length / LANES) + 1);
    const { memory, run } = (await WebAssembly.instantiate(assemble(loopOf(update, stride)))).instance.exports;
    const vectors = vectorsOf((i) => new Float32Array(memory.buffer, i * stride, length));
    return {
      vectors,
      async run(scalars, start, end) {
        // The last lanes may reach past the end.
        const beyond = Object.values(vectors).map((vector) => vector.slice(end, end + LANES));
        run(...scalars, 4 * start, 4 * end);
        for (const [i, vector] of Object.values(vectors).entries()) vector.set(beyond[i], end);
      },
    };
  }

  const program = eagerProgram(computationOf(update), engine);
  const vectors = vectorsOf(() => new Float32Array(length));
  return {
    vectors,
    async run(scalars, start, end) {
      const given = Object.fromEntries(scalars.map((value, i) => [scalarNames[i], Float32Array.of(value)]));
      for (const [name, next] of Object.entries(await program.run({ ...vectors, ...given })))
        vectors[name.slice(NEXT.length)].set(next.subarray(start, end), start);
    },
  };
}
