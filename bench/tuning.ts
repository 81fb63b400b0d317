/** PaSST-SED's mean-teacher step at each of its three costs, beside PyTorch. Each side keeps its fastest step. */
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { type Benchmark, ROOT, type Row, run } from './harness.ts';
import type { StepCase } from './tuning-step.ts';

export const benchmark: Benchmark = async (bench) => {
  const weights = join(bench.work, 'seeded-passt.pt');
  if (!existsSync(weights)) await bench.peer('tuning_step.py', ['--save', weights]);
  const passt = { encoder: 'passt', weights, taps: [10, 12] as [number, number], hidden: 768, each: 4 };
  const tiny = { encoder: 'whisper-tiny', taps: [3, 4] as [number, number], hidden: 64, each: 4 };
  const cases: [string, StepCase][] = [
    ['frozen PaSST, GRU of 768', { ...passt, start: 'frames', steps: 3 }],
    ['frozen whisper-tiny, GRU of 64', { ...tiny, start: 'frames', steps: 8 }],
    ['top two blocks of whisper-tiny', { ...tiny, start: 2, steps: 5 }],
    ['all of whisper-tiny', { ...tiny, start: 'spectrogram', steps: 5 }],
    ['all of PaSST, batch 6', { ...passt, start: 'spectrogram', each: 2, steps: 2 }],
  ];
  const rows: Row[] = [];
  for (const [what, step] of cases) {
    const script = [join(ROOT, 'dist/bench/tuning-step.js'), JSON.stringify(step)];
    const { seconds, gigabytes } = (await run<Record<string, number>>(process.execPath, script)).json;
    const { weights: _, ...shared } = step;
    const flags = Object.entries(shared).flatMap(([name, value]) => [`--${name}`, ...[value].flat().map(String)]);
    const peer = async (...more: string[]) =>
      (await bench.peer<{ seconds: number }>('tuning_step.py', [...flags, ...more])).json.seconds;
    const frozen = step.start === 'frames';
    rows.push(
      { what: `${what}, PyTorch's float32`, pepe: seconds, peer: await peer(), unit: 's', goal: frozen ? 1.5 : 1 },
      { what: `${what}, PyTorch's bfloat16`, pepe: seconds, peer: await peer('--bfloat16'), unit: 's' },
      { what: `${what}, peak memory`, pepe: gigabytes, unit: 'GB' },
    );
    console.error(JSON.stringify(rows.slice(-3)));
  }
  return rows;
};
