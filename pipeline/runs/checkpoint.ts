/** A training's state after an epoch, from which the same command carries on. */
import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { DamagedFileError } from '../../data/cache/parquet.ts';
import type { OptimizerState } from '../../heads/optimizer.ts';
import type { Checkpoint } from '../../heads/train.ts';
import type { Energy } from '../energy/index.ts';
import { readVectors, writeVectors } from './store.ts';

/** With what the training has used so far. */
export type Saved = Checkpoint & { energy: Energy };

const pathIn = (folder: string) => join(folder, 'checkpoint.parquet');

/** A damaged one counts as none. */
export async function readCheckpoint(folder: string): Promise<Saved | undefined> {
  if (!existsSync(pathIn(folder))) return undefined;
  try {
    const { vectors, metadata } = await readVectors<Pick<Saved, 'epochs' | 'stepSeconds' | 'energy'>>(pathIn(folder));
    const { best, bestAverage, ...state } = vectors;
    return { state: state as OptimizerState, best, bestAverage, ...metadata };
  } catch (error) {
    if (error instanceof DamagedFileError) return undefined;
    throw error;
  }
}

export function writeCheckpoint(folder: string, { state, best, bestAverage, ...metadata }: Saved): Promise<void> {
  return writeVectors(pathIn(folder), { ...state, best, bestAverage }, metadata);
}

export const removeCheckpoint = (folder: string) => rm(pathIn(folder), { force: true });
