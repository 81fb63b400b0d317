#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { COMMANDS } from './commands.ts';
import { stopOnSignals, stopSignal } from './stop.ts';

const { version, description } = createRequire(import.meta.url)('../../../package.json');
const program = new Command('pepe').description(description).version(version);
for (const register of COMMANDS) register(program);

/** The commands that keep what they have done when they are stopped. */
const RESUMING = ['demo', 'run', 'extract', 'import'];

const announceStop = stopOnSignals(
  () => `pepe: stopped.${RESUMING.includes(program.args[0]) ? ' The same command carries on from here.' : ''}`,
);

async function fail(thrown: unknown): Promise<void> {
  // Whatever fails after a signal fails because of it.
  if (stopSignal.aborted) return announceStop();
  process.exitCode = 1;
  const { explainFullDisk } = await import('../../data/cache/atomic.ts');
  const error = explainFullDisk(thrown, (thrown as NodeJS.ErrnoException | undefined)?.path);
  console.error(error instanceof Error && !process.env.PEPE_DEBUG ? `pepe: ${error.message}` : error);
}

// A reader such as `head` may close the pipe early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => error.code === 'EPIPE' || fail(error));
// A log that cannot be written is no reason to give up a night's work.
process.stderr.on('error', () => {});

await program.parseAsync().catch(fail);
