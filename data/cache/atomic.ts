/** Files that appear whole or not at all. */
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync } from 'node:fs';
import { type FileHandle, open, readdir, rename, rm, stat } from 'node:fs/promises';
import { constants } from 'node:os';
import { dirname, join } from 'node:path';
import { UserError } from '../errors.ts';
import { OWNER, OWNER_PATTERN, stateOf, transient } from './owner.ts';

/** What a killed process may leave behind. Parquet readers skip names that start with a dot. */
export const TEMPORARY_NAME = new RegExp(`^\\.pepe-(${OWNER_PATTERN})-[0-9a-f]{8}\\.tmp$`);
/** No file takes this long between two writes. */
const ABANDONED_MS = 24 * 3600_000;

export function errorCode(error: unknown): string | undefined {
  const { code, errno } = (error ?? {}) as NodeJS.ErrnoException;
  // Node 20 has no name for a full quota.
  return errno === -constants.errno.EDQUOT ? 'EDQUOT' : code;
}

/** For `catch`: what another command has just removed is no fault. */
export function unlessMissing(error: unknown): undefined {
  if (errorCode(error) !== 'ENOENT') throw error;
}

/** The sorted names in a folder that match; none if there is no such folder. */
export async function namesIn(folder: string, pattern: RegExp): Promise<string[]> {
  const names = (await readdir(folder).catch(unlessMissing)) ?? [];
  return names.filter((name) => pattern.test(name)).sort();
}

/** Says a full disk or quota in plain words. Any other error stays as it is. */
export function explainFullDisk(cause: unknown, file?: string): unknown {
  if (errorCode(cause) !== 'ENOSPC' && errorCode(cause) !== 'EDQUOT') return cause;
  const message = 'the disk is full. What was finished is kept: free some space and run the same command again.';
  return new UserError(message, file === undefined ? undefined : { file }, { cause });
}

/** With those above it. Node's own `recursive` reports a full or read-only disk as a missing file. */
export function makeFolder(folder: string): void {
  if (existsSync(folder)) return;
  if (dirname(folder) !== folder) makeFolder(dirname(folder));
  try {
    mkdirSync(folder);
  } catch (error) {
    if (errorCode(error) !== 'EEXIST') throw explainFullDisk(error, folder);
  }
}

const swept = new Set<string>();

/** Whoever does a killed command's work again writes to the same folder, and first clears what that one left there. */
async function sweep(folder: string): Promise<void> {
  if (swept.has(folder)) return;
  swept.add(folder);
  for (const name of await namesIn(folder, TEMPORARY_NAME)) {
    const path = join(folder, name);
    const isDead = stateOf(name.replace(TEMPORARY_NAME, '$1')) === 'dead';
    if (isDead || Date.now() - (await stat(path)).mtimeMs > ABANDONED_MS) await rm(path, { force: true });
  }
}

/** Hands `fill` a temporary file, which becomes `path` once it is on the disk. Missing folders are made. */
export async function writeAtomically(path: string, fill: (file: FileHandle) => Promise<void>): Promise<void> {
  const temporary = join(dirname(path), `.pepe-${OWNER}-${randomBytes(4).toString('hex')}.tmp`);
  transient.add(temporary);
  try {
    makeFolder(dirname(path));
    await sweep(dirname(path)).catch(() => {});
    const file = await open(temporary, 'wx');
    try {
      await fill(file);
      await file.datasync();
    } finally {
      await file.close();
    }
    await rename(temporary, path);
  } catch (cause) {
    await rm(temporary, { force: true }).catch(() => {});
    throw explainFullDisk(cause, dirname(path));
  } finally {
    transient.delete(temporary);
  }
}
