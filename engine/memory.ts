import { totalmem } from 'node:os';
import { MessageChannel } from 'node:worker_threads';
import type { Values } from './program.ts';

const { port1: drain } = new MessageChannel();
drain.close();

/**
 * Frees arrays now, leaving them empty. A step passes tens of megabytes about; left to the garbage collector, each
 * step would get fresh pages from the system instead of the last step's. Sending to a closed port is how Node frees.
 */
export function release(arrays: Iterable<Values>): void {
  drain.postMessage(null, [...new Set([...arrays].map((values) => values.buffer as ArrayBuffer))]);
}

/** How many calls of `bytes` each may run at once: as many as fit in a third of the memory that the process may use. */
export function callsThatFit(bytes: number): number {
  const limit = Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY);
  return Math.max(1, Math.floor(limit / 3 / bytes));
}
