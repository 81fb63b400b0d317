/** What a benchmark is, and the helpers with which it times pepe and a peer side by side. */
import { spawn } from 'node:child_process';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { median } from '../data/statistics.ts';

/** The checkout. This file runs from dist/bench/. */
export const ROOT = fileURLToPath(new URL('../../', import.meta.url));

export interface Row {
  what: string;
  pepe: number;
  /** Absent for a figure that has no peer. */
  peer?: number;
  /** Such as `ms`, `s` or `clips/s`. */
  unit: string;
  /** For rates and scores. By default less is better, as for times. */
  moreIsBetter?: boolean;
  /** How many times better than the peer pepe should be. */
  goal?: number;
}

export interface RunOptions {
  cwd?: string;
  env?: Record<string, string>;
}

export interface Finished<Json = unknown> {
  /** Wall time, from the process's start to its end. */
  seconds: number;
  stdout: string;
  /** The whole output as JSON, or else its last line; undefined if neither is JSON. */
  json: Json;
}

export interface Bench {
  /** The data set's folder: audio/SPLIT/, metadata/SPLIT.tsv and metadata/SPLIT_durations.tsv. */
  data(): Promise<string>;
  /** A new, empty folder, removed when the benchmark ends. */
  scratch(): string;
  /** A folder that lasts between runs, for what is slow to make and is not timed. */
  work: string;
  /** Runs the built command line. */
  pepe<Json = unknown>(args: string[], options?: RunOptions): Promise<Finished<Json>>;
  /** Runs a Python script, named by its path from bench/peers/. */
  peer<Json = unknown>(script: string, args?: string[], options?: RunOptions): Promise<Finished<Json>>;
}

/** What each bench/NAME.ts exports as `benchmark`. */
export type Benchmark = (bench: Bench) => Promise<Row[]>;

function jsonOf(stdout: string): unknown {
  for (const text of [stdout, stdout.trimEnd().split('\n').at(-1) ?? '']) {
    try {
      return JSON.parse(text);
    } catch {}
  }
  return undefined;
}

/** Runs a program to its end. A failure carries the end of its standard error. */
export function run<Json = unknown>(file: string, args: string[], options: RunOptions = {}): Promise<Finished<Json>> {
  return new Promise((done, fail) => {
    const start = performance.now();
    const env = { ...process.env, ORT_DISABLE_TELEMETRY: '1', ...options.env };
    const child = spawn(file, args, { cwd: options.cwd, env, stdio: ['ignore', 'pipe', 'pipe'] });
    let stdout = '';
    let stderr = '';
    child.stdout.setEncoding('utf8').on('data', (text: string) => {
      stdout += text;
    });
    child.stderr.setEncoding('utf8').on('data', (text: string) => {
      stderr = (stderr + text).slice(-4000);
    });
    child.on('error', fail).on('close', (code, signal) => {
      const seconds = (performance.now() - start) / 1000;
      if (code === 0) done({ seconds, stdout, json: jsonOf(stdout) as Json });
      else fail(new Error(`${[file, ...args].join(' ')} ended with ${signal ?? code}:\n${stderr}`));
    });
  });
}

export function runPepe<Json = unknown>(args: string[], options?: RunOptions): Promise<Finished<Json>> {
  return run(process.execPath, [resolve(ROOT, 'dist/pipeline/cli/main.js'), ...args], options);
}

/** The median wall time of `repeats` calls, after `warmups` that are not timed. */
export async function medianSeconds(work: () => unknown, { repeats = 5, warmups = 1 } = {}): Promise<number> {
  const seconds: number[] = [];
  for (let i = 0; i < warmups + repeats; i++) {
    const start = performance.now();
    await work();
    seconds.push((performance.now() - start) / 1000);
  }
  return median(seconds.slice(warmups));
}

/** How many times better than its peer pepe is. */
export function ratioOf({ pepe, peer, moreIsBetter }: Row): number | undefined {
  if (peer === undefined) return undefined;
  return moreIsBetter ? pepe / peer : peer / pepe;
}

export function markdownTable(rows: Row[]): string {
  const figure = (value?: number) => value?.toLocaleString('en', { maximumSignificantDigits: 3 }) ?? '–';
  const lines = rows.map((row) => {
    const ratio = ratioOf(row);
    const met = row.goal !== undefined && ratio !== undefined && ratio >= row.goal;
    const goal = row.goal === undefined ? '–' : `${row.goal}, ${met ? 'met' : '**missed**'}`;
    return `| ${[row.what, figure(row.pepe), figure(row.peer), row.unit, figure(ratio), goal].join(' | ')} |`;
  });
  return ['| what | pepe | peer | unit | ratio | goal |', '|---|--:|--:|---|--:|---|', ...lines].join('\n');
}
