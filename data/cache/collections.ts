/** Embeddings that other tools computed: the DCASE baseline's HDF5 files, and folders with a .npy for each clip. */
import { readdirSync, statSync } from 'node:fs';
import { basename, dirname, extname, join } from 'node:path';
import { AUDIO_EXTENSIONS } from '../audio/index.ts';
import { UserError } from '../errors.ts';
import { append } from '../maps.ts';
import { Hdf5Reader } from './hdf5.ts';
import { type Matrix, npyShape, readNpy, transposed } from './npy.ts';

export type Layout = 'frames-first' | 'width-first';

/** One HDF5 file, or the .npy files of one folder. */
export interface Collection {
  path: string;
  /** The clips' stems. */
  names: Set<string>;
  shape(name: string): { frames: number; width: number };
  /** [frames, width]. */
  read(name: string): Promise<Matrix>;
}

const IMPORTABLE = /\.(npy|h5|hdf5)$/i;

/** A clip's name without its folder and without an audio extension. */
export function stemOf(name: string): string {
  const extension = extname(name);
  return basename(name, AUDIO_EXTENSIONS.includes(extension.toLowerCase()) ? extension : undefined).normalize();
}

/** The files to import in and below `paths`. */
export function importableFiles(paths: readonly string[]): string[] {
  const files = paths.flatMap((path) => {
    const found = statSync(path, { throwIfNoEntry: false });
    if (!found) throw new UserError('there is no such file or folder to import.', { file: path });
    if (!found.isDirectory()) return [path];
    const names = readdirSync(path, { recursive: true, encoding: 'utf8' });
    const wanted = names.filter((name) => IMPORTABLE.test(name) && !basename(name).startsWith('.'));
    if (wanted.length === 0) throw new UserError('it holds no .hdf5, .h5 or .npy file to import.', { file: path });
    return wanted.sort().map((name) => join(path, name));
  });
  return [...new Set(files)];
}

type Arrays = Pick<Collection, 'path' | 'names' | 'read'> & {
  shape(name: string): { rows: number; columns: number };
};

function oriented(arrays: Arrays, layout: Layout): Collection {
  return {
    ...arrays,
    shape(name) {
      const { rows, columns } = arrays.shape(name);
      return layout === 'frames-first' ? { frames: rows, width: columns } : { frames: columns, width: rows };
    },
    read: (name) => (layout === 'frames-first' ? arrays.read(name) : arrays.read(name).then(transposed)),
  };
}

function npyFolder(path: string, files: string[]): Arrays {
  const byName = new Map(files.map((file) => [stemOf(file.slice(0, -'.npy'.length)), file]));
  const fileOf = (name: string) => byName.get(name) as string;
  const names = new Set(byName.keys());
  return { path, names, shape: (name) => npyShape(fileOf(name)), read: async (name) => readNpy(fileOf(name)) };
}

async function hdf5File(path: string, reader: Hdf5Reader): Promise<Arrays> {
  const { names, rows, columns } = await reader.open(path);
  const places = new Map(names.map((name, i) => [stemOf(name), i]));
  return {
    path,
    names: new Set(places.keys()),
    shape: () => ({ rows, columns }),
    read: async (name) => ({ rows, columns, values: await reader.read(path, places.get(name) as number) }),
  };
}

/** Lends the files' collections to `use`. Without a layout, .npy arrays are frames-first and HDF5 ones width-first. */
export async function withCollections<T>(
  files: readonly string[],
  layout: Layout | undefined,
  use: (collections: Collection[]) => T | Promise<T>,
): Promise<T> {
  const folders = new Map<string, string[]>();
  const collections: Collection[] = [];
  let reader: Hdf5Reader | undefined;
  try {
    for (const file of files) {
      if (/\.npy$/i.test(file)) append(folders, dirname(file), file);
      else {
        reader ??= new Hdf5Reader();
        collections.push(oriented(await hdf5File(file, reader), layout ?? 'width-first'));
      }
    }
    for (const [folder, inside] of folders)
      collections.push(oriented(npyFolder(folder, inside), layout ?? 'frames-first'));
    return await use(collections);
  } finally {
    await reader?.close();
  }
}
