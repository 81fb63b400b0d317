/** Tensors as they lie in a checkpoint file: described at once, read only when asked for. */
import { closeSync, openSync, readSync } from 'node:fs';
import { UserError } from '../../data/errors.ts';
import { fromHalf } from '../../data/half.ts';

export interface Stored {
  shape: number[];
  /** The values, row-major. */
  read(): Float32Array;
}

/** The file is damaged, or does not hold the encoder that it should. */
export class CheckpointError extends UserError {}

/** A fault in a checkpoint's bytes. */
export function damaged(file: string, fault: string): UserError {
  return new CheckpointError(`not a readable checkpoint (${fault}). If it was cut short, download it again.`, { file });
}

export const sizeOf = (shape: readonly number[]): number => shape.reduce((size, length) => size * length, 1);

export const isCount = (value: unknown): value is number => Number.isSafeInteger(value) && (value as number) >= 0;

export const isCounts = (value: unknown): value is number[] => Array.isArray(value) && value.every(isCount);

export function readBytes(file: string, start: number, length: number): Buffer<ArrayBuffer> {
  const bytes = Buffer.allocUnsafeSlow(length);
  const descriptor = openSync(file, 'r');
  try {
    for (let done = 0; done < length; ) {
      const count = readSync(descriptor, bytes, done, length - done, start + done);
      if (count === 0) throw damaged(file, 'it ends early');
      done += count;
    }
  } finally {
    closeSync(descriptor);
  }
  return bytes;
}

export interface ElementType {
  bytes: number;
  /** Absent for the types that no weight has. */
  decode?(data: ArrayBuffer): Float32Array;
}

function fromBfloat16(data: ArrayBuffer): Float32Array {
  return new Float32Array(new Uint32Array(new Uint16Array(data)).map((bits) => bits << 16).buffer);
}

/** By their names in safetensors. */
export const ELEMENT_TYPES = new Map<string, ElementType>([
  ['F32', { bytes: 4, decode: (data) => new Float32Array(data) }],
  ['F64', { bytes: 8, decode: (data) => new Float32Array(new Float64Array(data)) }],
  ['F16', { bytes: 2, decode: (data) => fromHalf(new Uint16Array(data)) }],
  ['BF16', { bytes: 2, decode: fromBfloat16 }],
  ['I64', { bytes: 8 }],
  ['I32', { bytes: 4 }],
  ['U8', { bytes: 1 }],
  ['BOOL', { bytes: 1 }],
]);

/** Reads `count` elements that start at byte `start`. */
export function readElements(file: string, type: ElementType, start: number, count: number): Float32Array {
  if (!type.decode) throw damaged(file, 'a weight holds whole numbers');
  return type.decode(readBytes(file, start, count * type.bytes).buffer);
}

function rowMajorStrides(shape: number[]): number[] {
  return shape.map((_, axis) => sizeOf(shape.slice(axis + 1)));
}

/** The row-major values of a view whose axes step through `values` by `strides`. */
export function gatherStrided(values: Float32Array, shape: number[], strides: number[]): Float32Array {
  const plain = rowMajorStrides(shape);
  if (shape.every((length, axis) => length === 1 || strides[axis] === plain[axis])) return values;
  const result = new Float32Array(sizeOf(shape));
  let next = 0;
  const walk = (axis: number, from: number): void => {
    const [length, stride] = [shape[axis], strides[axis]];
    if (axis === shape.length - 1) for (let i = 0; i < length; i++) result[next++] = values[from + i * stride];
    else for (let i = 0; i < length; i++) walk(axis + 1, from + i * stride);
  };
  walk(0, 0);
  return result;
}

export const reshaped = (tensor: Stored, shape: number[]): Stored => ({ shape, read: tensor.read });

export function permuted(tensor: Stored, order: number[]): Stored {
  const shape = order.map((axis) => tensor.shape[axis]);
  const strides = order.map((axis) => rowMajorStrides(tensor.shape)[axis]);
  return { shape, read: () => gatherStrided(tensor.read(), shape, strides) };
}

/** `count` entries of the first axis. */
export function rowsOf(tensor: Stored, first: number, count: number): Stored {
  const rest = tensor.shape.slice(1);
  const row = sizeOf(rest);
  return { shape: [count, ...rest], read: () => tensor.read().slice(first * row, (first + count) * row) };
}
