/** The sample that make-tuned.sh wrote: a bundle of format 2, which carries a fine-tuned encoder of version 1. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openDetector } from '../../pipeline/index.ts';
import { expectClose } from '../support/close.ts';
import { scratch } from '../support/files.ts';

test('a stored bundle with a fine-tuned encoder predicts as it did', async () => {
  process.env.HF_ASSETS_CACHE = scratch();
  const name = join(import.meta.dirname, 'bundle-2.pepe');
  expect(readFileSync(name).readUInt32LE(8)).toBe(2);
  const detector = await openDetector({ name, device: 'cpu' });
  const { rawScores } = await detector
    .detect(join(import.meta.dirname, 'run-1/chirp.wav'))
    .finally(() => detector.close());
  expectClose(rawScores.values, JSON.parse(readFileSync(join(import.meta.dirname, 'bundle-2.json'), 'utf8')), 2e-3);
});
