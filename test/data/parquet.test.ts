import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { DamagedFileError, openParquet, writeParquet } from '../../data/cache/parquet.ts';
import { scratch } from '../support/files.ts';

const format = { name: 'things', version: 2, columns: { a: 'string', b: 'number', c: 'binary', d: 'integer' } };

async function readAll(path, as = format) {
  const file = await openParquet(path, as);
  const rows = [];
  for await (const row of file.rows()) rows.push(row);
  return { file, rows };
}

async function expectRoundTrip(rows) {
  const path = join(scratch(), 'x.parquet');
  await writeParquet(path, { format, rows, metadata: { é: [1] } });
  const read = await readAll(path);
  const plain = (row) => ({ ...row, c: Buffer.from(row.c).toString('latin1') });
  expect(read.rows.map(plain)).toEqual(rows.map(plain));
  expect(read.file).toMatchObject({ metadata: { é: [1] }, rowCount: rows.length });
  const bytes = readFileSync(path);
  const values = read.file.extents('c').map(({ offset, length }) => bytes.toString('latin1', offset, offset + length));
  expect(values).toEqual(rows.map((row) => plain(row).c));
}

test('rows and metadata come back as written, and extents point at the binary values', async () => {
  const b = fc.double({ noNaN: true }).filter((value) => !Object.is(value, -0));
  const row = fc.record({ a: fc.string({ unit: 'grapheme' }), b, c: fc.uint8Array(), d: fc.integer() });
  await fc.assert(fc.asyncProperty(fc.array(row), expectRoundTrip), { numRuns: 20 });
});

test('several row groups', async () => {
  await expectRoundTrip(Array.from({ length: 4200 }, (_, i) => ({ a: `${i}`, b: i, c: Uint8Array.of(i), d: 5 - i })));
  await expectRoundTrip([1, 2, 3].map((i) => ({ a: '', b: 0, c: new Uint8Array(5e6).fill(i), d: 0 })));
});

test('no flipped bit and no truncation changes what is read', async () => {
  const path = join(scratch(), 'x.parquet');
  const rows = [{ a: 'dog', b: 0.5, c: Uint8Array.of(1, 2, 3), d: 7 }];
  await writeParquet(path, { format, rows, metadata: 'm' });
  const whole = readFileSync(path);
  for (let at = 0; at < whole.length; at++) {
    writeFileSync(path, whole.with(at, whole[at] ^ (1 << (at % 8))));
    // Each chunk is followed by a copy of its metadata that no reader uses.
    const read = await readAll(path).catch((error) => void expect(error).toBeInstanceOf(DamagedFileError));
    if (read) expect([read.rows, read.file.metadata]).toEqual([rows, 'm']);
    writeFileSync(path, whole.subarray(0, at));
    await expect(readAll(path)).rejects.toBeInstanceOf(DamagedFileError);
  }
});

test('a newer version is refused by name, and is not taken for damage', async () => {
  const path = join(scratch(), 'x.parquet');
  await writeParquet(path, { format, rows: [] });
  const error = await readAll(path, { ...format, version: 1 }).catch((thrown) => thrown);
  expect(error.message).toMatch(/things file of format 2.*reads up to 1/);
  expect(error).not.toBeInstanceOf(DamagedFileError);
});

test('a write that fails leaves nothing', async () => {
  const folder = scratch();
  function* rows() {
    yield { a: '', b: 0, c: new Uint8Array(9e6), d: 0 };
    throw Object.assign(new Error(), { code: 'ENOSPC' });
  }
  await expect(writeParquet(join(folder, 'x.parquet'), { format, rows: rows() })).rejects.toThrow(/disk is full/);
  expect(readdirSync(folder)).toEqual([]);
});
