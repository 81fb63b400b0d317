import { totalmem } from 'node:os';
import { MessageChannel } from 'node:worker_threads';
import type { CompileOptions, Values } from './program.ts';

const { port1: drain } = new MessageChannel();
drain.close();

/**
 * Frees arrays now, leaving them empty. A step passes tens of megabytes about; left to the garbage collector, each
 * step would get fresh pages from the system instead of the last step's. Sending to a closed port is how Node frees.
 */
export function release(arrays: Iterable<Values>): void {
  drain.postMessage(null, [...new Set([...arrays].map((values) => values.buffer as ArrayBuffer))]);
}

const LARGE_CALL_BYTES = 2e9;

/** For calls that hold `bytes` each: as many at once as fit in three tenths of the memory that the process may use. */
export function memoryOptions(bytes: number): Pick<CompileOptions, 'threads' | 'large'> {
  const limit = Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY);
  return { threads: Math.max(1, Math.floor((0.3 * limit) / bytes)), large: bytes > LARGE_CALL_BYTES };
}
