import { chmodSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { vi } from 'vitest';
import { scratch } from '../support/files.ts';

const NOTE = `printf '%s\\0' "$@" >> "$0.calls"; printf '\\001' >> "$0.calls"`;

/**
 * Leaves nothing on the PATH but stand-ins for Slurm's commands, which note their arguments. Jobs are numbered from 101,
 * and those for the partition `none` are refused.
 */
export function fakeSlurm({ config = '', queued = '', cancels = true } = {}) {
  const commands = {
    sbatch: `[ "$1" = --version ] && exit
      case "$*" in *--partition=none*) echo 'sbatch: error: invalid partition' >&2; exit 1;; esac
      ${NOTE}; read id < "$0.id"; echo $((id + 1)) > "$0.id"; echo "$id;cluster"`,
    scontrol: `echo '${config}'`,
    squeue: `echo '${queued}'`,
    scancel: `${NOTE}; ${cancels}`,
  };
  const scripts = Object.entries(commands).map(([name, text]) => [name, `#!/bin/sh\n${text}\n`]);
  const folder = scratch({ ...Object.fromEntries(scripts), 'sbatch.id': '101\n' });
  for (const name of Object.keys(commands)) chmodSync(join(folder, name), 0o755);
  vi.stubEnv('PATH', folder);
  return (command = 'sbatch') => {
    const file = join(folder, `${command}.calls`);
    const calls = existsSync(file) ? readFileSync(file, 'utf8').split('\x01').slice(0, -1) : [];
    return calls.map((call) => call.split('\0').slice(0, -1));
  };
}
