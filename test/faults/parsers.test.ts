/** Malformed files that no checksum gives away. The readers' own tests fuzz them with flipped bits and cuts. */
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Store } from '../../data/cache/store.ts';
import { UserError } from '../../data/errors.ts';
import { readTensors } from '../../extractors/checkpoints/checkpoint.ts';
import { scratch } from '../support/files.ts';

const numRuns = Number(process.env.FUZZ_RUNS ?? 150);
const sample = (path) => readFileSync(join(import.meta.dirname, '..', path));
const editsOf = (from, to) =>
  fc.array(fc.tuple(fc.integer({ min: from, max: to - 1 }), fc.nat(255)), { minLength: 1, maxLength: 4 });

function edited(bytes, edits) {
  const copy = Buffer.from(bytes);
  for (const [at, value] of edits) copy[at] = value;
  return copy;
}

/** Each file is read or refused with a UserError, nothing else appears beside it, and both outcomes occur. */
async function fuzz(name, files, read) {
  const folder = scratch();
  const outcomes = new Set();
  const property = fc.asyncProperty(files, async (bytes) => {
    writeFileSync(join(folder, name), bytes);
    outcomes.add(
      await read(join(folder, name)).then(
        () => 'read',
        (error) => (error instanceof UserError ? 'refused' : Promise.reject(error)),
      ),
    );
  });
  await fc.assert(property, { numRuns });
  expect([...outcomes].sort()).toEqual(['read', 'refused']);
  expect(readdirSync(folder).filter((other) => other !== '_index.json')).toEqual([name]);
}

test('a Parquet footer with any bytes changed, under a right checksum', () => {
  const name = 'part-01a2d5c27378c3d3268a.parquet';
  const bytes = sample(`cache/samples/version-1/${name}`);
  const start = bytes.length - 8 - bytes.readUInt32LE(bytes.length - 8);
  const files = editsOf(start, bytes.length - 8).map((edits) => {
    const file = edited(bytes, edits);
    file.writeUInt32LE(crc32(file.subarray(start)), start - 4);
    return file;
  });
  return fuzz(name, files, async (path) => {
    const { damaged } = await Store.scan(join(path, '..'), { recheck: true, keepDamaged: true });
    if (damaged.length > 0) throw new UserError('damaged');
  });
});

test('a safetensors header with any value at any place', () => {
  const bytes = sample('extractors/saved/all.safetensors');
  const end = 8 + bytes.readUInt32LE(0);
  const header = () => JSON.parse(bytes.toString('utf8', 8, end));
  const sizes = fc.array(fc.constantFrom(0, 1, 3, 4, 48, -1, 0.5, 2 ** 31, 2 ** 53, 1e300), { maxLength: 3 });
  const fields = fc.constantFrom('dtype', 'shape', 'data_offsets', 'other');
  const edit = fc.tuple(
    fc.constantFrom(...Object.keys(header())),
    fields,
    fc.oneof(sizes, fc.jsonValue({ maxDepth: 2 })),
  );
  const files = edit.map(([name, field, value]) => {
    const changed = header();
    changed[name][field] = value;
    const [length, text] = [Buffer.alloc(8), Buffer.from(JSON.stringify(changed))];
    length.writeUInt32LE(text.length);
    return Buffer.concat([length, text, bytes.subarray(end)]);
  });
  return fuzz('weights', files, async (path) => {
    const { tensors } = await readTensors(path);
    // It holds integers, which no encoder reads.
    tensors.delete('num_batches_tracked');
    for (const { shape, read } of tensors.values())
      expect(read().length).toBe(shape.reduce((size, side) => size * side, 1));
  });
});
