/** Reads the table of a safetensors file: a 64-bit length, that much JSON, then the tensors' bytes. */
import { damaged, ELEMENT_TYPES, isCounts, readBytes, readElements, type Stored, sizeOf } from './stored.ts';

const MAX_HEADER_BYTES = 2 ** 24;

export function readSafetensors(file: string, fileBytes: number): { tensors: Map<string, Stored>; notes: unknown } {
  const headerBytes = Number(readBytes(file, 0, 8).readBigUInt64LE());
  if (headerBytes > MAX_HEADER_BYTES) throw damaged(file, 'its table of tensors is too long');
  const text = readBytes(file, 8, headerBytes).toString();
  let header: Record<string, { dtype?: string; shape?: unknown; data_offsets?: unknown } | null>;
  try {
    header = JSON.parse(text);
  } catch {
    throw damaged(file, 'its table of tensors is not JSON');
  }
  const dataStart = 8 + headerBytes;
  const tensors = new Map<string, Stored>();
  for (const [name, entry] of Object.entries(header)) {
    if (name === '__metadata__') continue;
    const { dtype = '', shape, data_offsets: span } = entry ?? {};
    const type = ELEMENT_TYPES.get(dtype);
    if (!type) throw damaged(file, `${name} has the unknown type ${JSON.stringify(dtype)}`);
    if (!isCounts(shape) || !isCounts(span) || span[1] - span[0] !== sizeOf(shape) * type.bytes) {
      throw damaged(file, `the shape and size of ${name} disagree`);
    }
    if (dataStart + span[1] > fileBytes) throw damaged(file, `it ends before ${name} does`);
    tensors.set(name, { shape, read: () => readElements(file, type, dataStart + span[0], sizeOf(shape)) });
  }
  return { tensors, notes: header.__metadata__ };
}
