/**
 * The folder of one embedding. Its Parquet files are only ever added or removed whole, under names of their own, so
 * any number of commands can fill it at once. A file is checked in full when it is first seen and whenever it has
 * changed; an index beside the files remembers what was found.
 */
import { randomBytes } from 'node:crypto';
import { rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { namesIn, unlessMissing } from './atomic.ts';
import { readMemo, stampOf, unlessUnwritable, writeMemo } from './memo.ts';
import { DamagedFileError, openParquet, writeParquet } from './parquet.ts';
import { CACHE_FORMAT, type CacheRow } from './rows.ts';

export const PART_NAME = /^part-[0-9a-f]{20}\.parquet$/;
/** Parquet readers skip names that start with an underscore. */
export const INDEX_NAME = '_index.json';

export interface Part<Metadata> {
  name: string;
  stamp: string;
  bytes: number;
  metadata: Metadata;
  /** The recordings that have rows here, by the start of their hashes. */
  recordings: string[];
  rows: [id: string, offset: number, frames: number, checksum: number][];
}

/** Where a row's values lie. */
export interface RowPlace {
  path: string;
  offset: number;
  frames: number;
  checksum: number;
}

export interface ScanOptions {
  /** Check every file, even those that look unchanged. */
  recheck?: boolean;
  /** Damaged files are removed unless this is set. Their rows count as missing either way. */
  keepDamaged?: boolean;
  onFile?: () => void;
  signal?: AbortSignal;
}

async function readPart<Metadata>(folder: string, name: string, verify: boolean): Promise<Part<Metadata>> {
  const path = join(folder, name);
  const stamp = stampOf(path);
  const file = await openParquet<typeof CACHE_FORMAT.columns, Metadata>(path, CACHE_FORMAT);
  if (verify) await file.verify();
  const extents = file.extents('embedding');
  const rows: Part<Metadata>['rows'] = [];
  const recordings = new Set<string>();
  for await (const { id, hash, frames, checksum } of file.rows(['id', 'hash', 'frames', 'checksum'])) {
    rows.push([id, extents[rows.length].offset, frames, checksum]);
    recordings.add(hash.slice(0, 12));
  }
  return { name, stamp, bytes: (await stat(path)).size, metadata: file.metadata, recordings: [...recordings], rows };
}

export class Store<Metadata = unknown> {
  readonly folder: string;
  /** Oldest first. */
  readonly parts: Part<Metadata>[] = [];
  /** The paths of the files that the scan found damaged. */
  readonly damaged: string[] = [];
  /** For each part, the share of its rows that no older one has. */
  readonly novelty: number[] = [];
  readonly #places = new Map<string, RowPlace>();
  #indexed = true;

  private constructor(folder: string) {
    this.folder = folder;
  }

  /** A folder that does not exist is an empty store. */
  static async scan<Metadata>(folder: string, options: ScanOptions = {}): Promise<Store<Metadata>> {
    const store = new Store<Metadata>(folder);
    const index = (await readMemo<Part<Metadata>[]>(join(folder, INDEX_NAME), CACHE_FORMAT.version)) ?? [];
    const known = new Map(index.map((part) => [part.name, part]));
    for (const name of await namesIn(folder, PART_NAME)) {
      options.signal?.throwIfAborted();
      const path = join(folder, name);
      try {
        const part = known.get(name);
        const unchanged = !options.recheck && part?.stamp === stampOf(path);
        store.#take(part && unchanged ? part : await readPart(folder, name, true));
        store.#indexed &&= unchanged;
      } catch (error) {
        if (error instanceof DamagedFileError) {
          store.damaged.push(path);
          store.#indexed = false;
          if (!options.keepDamaged) await rm(path, { force: true }).catch(unlessUnwritable);
        } else unlessMissing(error);
      }
      options.onFile?.();
    }
    await store.saveIndex();
    return store;
  }

  /** Where two commands have both written a row, the older file's counts. */
  #take(part: Part<Metadata>): void {
    this.parts.push(part);
    const path = join(this.folder, part.name);
    const before = this.#places.size;
    for (const [id, offset, frames, checksum] of part.rows) {
      if (!this.#places.has(id)) this.#places.set(id, { path, offset, frames, checksum });
    }
    this.novelty.push((this.#places.size - before) / Math.max(1, part.rows.length));
  }

  get rowCount(): number {
    return this.#places.size;
  }

  placeOf(id: string): RowPlace | undefined {
    return this.#places.get(id);
  }

  /** Adds the rows as one file. */
  async append(rows: CacheRow[], metadata: Metadata): Promise<void> {
    const name = `part-${Date.now().toString(16).padStart(12, '0')}${randomBytes(4).toString('hex')}.parquet`;
    await writeParquet(join(this.folder, name), { format: CACHE_FORMAT, rows, metadata });
    this.#take(await readPart(this.folder, name, false));
    this.#indexed = false;
  }

  /** Spares the next scan the checking of what this store has checked or written. */
  async saveIndex(): Promise<void> {
    if (!this.#indexed) await writeMemo(join(this.folder, INDEX_NAME), CACHE_FORMAT.version, this.parts);
    this.#indexed = true;
  }
}
