/** Reads the files of `torch.save`, in their zip form and their older one, without running anything in them. */
import { fromRandomAccessReaderPromise, RandomAccessReader } from 'yauzl';
import { UserError } from '../../data/errors.ts';
import { remember } from '../../data/maps.ts';
import { PickleError, type PickleHooks, unpickle } from './pickle.ts';
import {
  damaged,
  ELEMENT_TYPES,
  type ElementType,
  gatherStrided,
  isCount,
  isCounts,
  readBytes,
  readElements,
  type Stored,
  sizeOf,
} from './stored.ts';

/** The pickle only describes tensors: that of a billion-parameter model is under a megabyte. */
const MAX_PICKLE_BYTES = 2 ** 24;
const MAX_ENTRIES = 100_000;
const MAX_RANK = 8;

const STORAGE_TYPES = new Map(
  Object.entries({
    Float: 'F32',
    Double: 'F64',
    Half: 'F16',
    BFloat16: 'BF16',
    Long: 'I64',
    Int: 'I32',
    Byte: 'U8',
    Bool: 'BOOL',
  }).map(([name, type]) => [`torch.${name}Storage`, ELEMENT_TYPES.get(type)]),
);

/** A run of elements in the file, which several tensors may share. */
class Storage {
  start = 0;
  readonly file: string;
  readonly type: ElementType;
  readonly count: number;

  constructor(file: string, type: ElementType, count: number) {
    this.file = file;
    this.type = type;
    this.count = count;
  }
}

export class TorchTensor implements Stored {
  readonly shape: number[];
  readonly read: () => Float32Array;

  constructor([storage, offset, shapeItems, strideItems]: unknown[]) {
    const isAxes = (items: unknown): items is number[] =>
      Array.isArray(items) && items.length <= MAX_RANK && isCounts(items);
    if (!(storage instanceof Storage && isCount(offset) && isAxes(shapeItems) && isAxes(strideItems))) {
      throw new PickleError('a tensor is malformed');
    }
    // Copies, since a pickle can go on changing a list.
    const [shape, strides] = [[...shapeItems], [...strideItems]];
    const span = sizeOf(shape) && shape.reduce((sum, length, axis) => sum + (length - 1) * strides[axis], 1);
    if (!(offset + span <= storage.count && sizeOf(shape) <= storage.count)) {
      throw new PickleError('a tensor is larger than its data');
    }
    const { file, type } = storage;
    this.shape = shape;
    this.read = () =>
      gatherStrided(readElements(file, type, storage.start + offset * type.bytes, span), shape, strides);
  }
}

const CALLABLES = new Map<string, (args: unknown[]) => unknown>([
  ['collections.OrderedDict', () => new Map()],
  ['torch._utils._rebuild_tensor_v2', (args) => new TorchTensor(args)],
  ['torch._utils._rebuild_parameter', ([tensor]) => tensor],
]);

function torchHooks(file: string, storages: Map<string, Storage>): PickleHooks {
  return {
    resolve(name) {
      const known = CALLABLES.get(name) ?? STORAGE_TYPES.get(name);
      if (known) return known;
      throw new UserError(
        `holds the Python object ${JSON.stringify(name.slice(0, 100))}, and pepe runs no code from a checkpoint. ` +
          'If you trust the file, save its tensors alone: torch.save(model.state_dict(), "weights.pt").',
        { file },
      );
    },
    persistent(id) {
      const [, given, key, , count] = Array.isArray(id) ? id : [];
      const type = [...STORAGE_TYPES.values()].find((known) => known === given);
      if (!type || typeof key !== 'string' || !isCount(count)) throw new PickleError('a storage is malformed');
      return remember(storages, key, () => new Storage(file, type, count));
    },
  };
}

/** yauzl's own reader throws outside any promise when a damaged offset is too large for a file. */
class ZipReader extends RandomAccessReader {
  readonly #file: string;

  constructor(file: string) {
    super();
    this.#file = file;
  }

  override read(into: Buffer, offset: number, length: number, position: number, done: (error: Error | null) => void) {
    let fault: Error | null = null;
    try {
      readBytes(this.#file, position, length).copy(into, offset);
    } catch (cause) {
      fault = new Error('the archive points past its end', { cause });
    }
    process.nextTick(done, fault, length);
  }
}

/** Where each entry of a zip file lies, by its name below the top folder. */
async function listZip(file: string, fileBytes: number): Promise<Map<string, { start: number; bytes: number }>> {
  const entries = new Map<string, { start: number; bytes: number }>();
  try {
    const zip = await fromRandomAccessReaderPromise(new ZipReader(file), fileBytes, { autoClose: false });
    try {
      if (zip.entryCount > MAX_ENTRIES) throw new Error('it has too many entries');
      for await (const entry of zip.eachEntry()) {
        if (entry.compressionMethod !== 0) throw new Error('it is a compressed archive, so unpack it first');
        const { fileDataStart } = await zip.readLocalFileHeaderPromise(entry, { minimal: true });
        entries.set(entry.fileName.replace(/^[^/]*\//, ''), { start: fileDataStart, bytes: entry.compressedSize });
      }
    } finally {
      zip.close();
    }
  } catch (error) {
    throw damaged(file, (error as Error).message.split('. ')[0].replace(/\.$/, ''));
  }
  return entries;
}

async function readZipForm(file: string, fileBytes: number): Promise<unknown> {
  const entries = await listZip(file, fileBytes);
  const [pickle, order] = [entries.get('data.pkl'), entries.get('byteorder')];
  if (!pickle || pickle.bytes > MAX_PICKLE_BYTES) throw damaged(file, 'the archive has no usable data.pkl');
  if (order && String(readBytes(file, order.start, 3)) === 'big') throw damaged(file, 'its values are big-endian');
  const storages = new Map<string, Storage>();
  const { value } = unpickle(readBytes(file, pickle.start, pickle.bytes), 0, torchHooks(file, storages));
  for (const [key, storage] of storages) {
    const entry = entries.get(`data/${key}`);
    if (!entry || entry.bytes < storage.count * storage.type.bytes) throw damaged(file, 'a tensor has no data');
    storage.start = entry.start;
  }
  return value;
}

/** Five pickles (a magic number, a version, system facts, the object, its storages' keys), then the storages. */
function readOlderForm(file: string, fileBytes: number): unknown {
  const bytes = readBytes(file, 0, Math.min(fileBytes, MAX_PICKLE_BYTES));
  const storages = new Map<string, Storage>();
  let at = 0;
  const [, , , value, keys] = Array.from({ length: 5 }, () => {
    const pickle = unpickle(bytes, at, torchHooks(file, storages));
    at = pickle.end;
    return pickle.value;
  });
  for (const key of Array.isArray(keys) ? keys : []) {
    const storage = storages.get(key);
    if (!storage) throw damaged(file, 'it lists data of no tensor');
    storages.delete(key);
    storage.start = at + 8;
    at = storage.start + storage.count * storage.type.bytes;
  }
  if (storages.size > 0 || at > fileBytes) throw damaged(file, 'it ends before its tensors do');
  return value;
}

/** The saved object: Maps, arrays, plain values and TorchTensors. */
export async function readTorch(file: string, fileBytes: number, form: 'zip' | 'older'): Promise<unknown> {
  try {
    return form === 'zip' ? await readZipForm(file, fileBytes) : readOlderForm(file, fileBytes);
  } catch (error) {
    throw error instanceof PickleError ? damaged(file, error.message) : error;
  }
}
