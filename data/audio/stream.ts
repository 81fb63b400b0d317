/** What all decoders share: the shape of their output, and the limits on their input. */
import type { FileHandle } from 'node:fs/promises';
import { UserError } from '../errors.ts';

/** A stretch of a recording. All blocks of one file have the same rate and channels. */
export interface AudioBlock {
  sampleRate: number;
  /** The place of the first sample in the recording. */
  start: number;
  /** One array for each channel; full scale is ±1. */
  channels: Float32Array[];
}

export interface AudioSource {
  path: string;
  file: FileHandle;
  size: number;
}

/** The file is at fault, not the command. `fault` is the message without the path. */
export class AudioError extends UserError {
  readonly fault: string;

  constructor(path: string, fault: string, options?: ErrorOptions) {
    super(fault, { file: path }, options);
    this.fault = fault;
  }
}

const AUDIO_LIMITS = { channels: 128, lowestRate: 1000, highestRate: 768_000, hours: 240 };

export const CONVERT = 'Convert it to WAV or FLAC, for example with ffmpeg.';
export const REPLACE = 'Replace the file or remove it.';

export function checkLimits(path: string, found: { sampleRate: number; channels: number; samples: number }): void {
  const { channels, lowestRate, highestRate, hours } = AUDIO_LIMITS;
  if (found.channels < 1 || found.channels > channels) {
    throw new AudioError(path, `it claims ${found.channels} channels, and pepe reads 1 to ${channels}. ${REPLACE}`);
  }
  if (found.sampleRate < lowestRate || found.sampleRate > highestRate) {
    const range = `${lowestRate} to ${highestRate} Hz`;
    throw new AudioError(path, `it claims a rate of ${found.sampleRate} Hz, and pepe reads ${range}. Resample it.`);
  }
  if (found.samples / found.sampleRate > hours * 3600) {
    throw new AudioError(path, `it claims to last more than ${hours} hours. Split it into shorter files.`);
  }
}

async function readInto(bytes: Buffer, { file, size }: AudioSource, offset: number, length: number): Promise<Buffer> {
  const wanted = Math.min(length, size - offset);
  return bytes.subarray(0, wanted > 0 ? (await file.read(bytes, 0, wanted, offset)).bytesRead : 0);
}

/** Up to `length` bytes. */
export function readBytes(source: AudioSource, offset: number, length: number): Promise<Buffer> {
  return readInto(Buffer.allocUnsafeSlow(length), source, offset, length);
}

export const PIECE_BYTES = 2 ** 20;
/** Fresh memory for every piece would cost more, in page faults and garbage collection, than decoding it. */
const spare: Buffer[] = [];

/** Lends `use` up to PIECE_BYTES, at the start of their buffer, so that typed arrays can view them. */
export async function borrowBytes<T>(source: AudioSource, offset: number, length: number, use: (bytes: Buffer) => T) {
  const buffer = spare.pop() ?? Buffer.allocUnsafeSlow(PIECE_BYTES);
  const result = use(await readInto(buffer, source, offset, length));
  spare.push(buffer);
  return result;
}
