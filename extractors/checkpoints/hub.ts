/** Fetches publishers' files into the Hugging Face cache, laid out as Python's client does so that the two share it. */
import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { copyFile, mkdir, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, dirname, join, relative } from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import { UserError } from '../../data/errors.ts';
import type { DownloadOptions } from '../encoder.ts';
import { download, refusal, request, sha256OfFile } from './download.ts';

const SHA256 = /^[0-9a-f]{64}$/;
const GIT_HASH = /^[0-9a-f]{40}$/;
const MAX_REDIRECTS = 5;

const pathVariable = (name: string) => process.env[name]?.replace(/^~(?=$|[/\\])/, homedir());
const isSet = (name: string) => /^(1|on|yes|true)$/i.test(process.env[name] ?? '');
const textIfAny = (path: string) => (existsSync(path) ? readFileSync(path, 'utf8').trim() : undefined);

const hubHome = () =>
  pathVariable('HF_HOME') || join(pathVariable('XDG_CACHE_HOME') || join(homedir(), '.cache'), 'huggingface');

const hubCache = () => pathVariable('HF_HUB_CACHE') || pathVariable('HUGGINGFACE_HUB_CACHE') || join(hubHome(), 'hub');

function authorization(): Record<string, string> {
  if (isSet('HF_HUB_DISABLE_IMPLICIT_TOKEN')) return {};
  const token = process.env.HF_TOKEN?.trim() || textIfAny(pathVariable('HF_TOKEN_PATH') || join(hubHome(), 'token'));
  return token ? { authorization: `Bearer ${token}` } : {};
}

/** A file that could not be fetched. Callers add what can be done without it. */
export class DownloadError extends UserError {}

async function online<T>(url: string, { signal }: DownloadOptions, fetchIt: () => Promise<T>): Promise<T> {
  try {
    if (isSet('HF_HUB_OFFLINE')) throw new Error('HF_HUB_OFFLINE is set');
    return await fetchIt();
  } catch (error) {
    signal?.throwIfAborted();
    const { message, cause } = error as Error & { cause?: NodeJS.ErrnoException };
    const reason = cause?.message || cause?.code || message;
    throw new DownloadError(`Could not download ${url}: ${reason}.`, undefined, { cause: error });
  }
}

/** Asks which commit `main` is and what the file's content is called. A renamed repository redirects. */
async function identify(url: string, signal?: AbortSignal): Promise<{ commit: string; etag: string }> {
  let target = new URL(url);
  for (let redirects = 0; redirects < MAX_REDIRECTS; redirects++) {
    const response = await request(target.href, {
      method: 'HEAD',
      headers: authorization(),
      redirect: 'manual',
      signal,
    });
    if (response.status >= 400) throw refusal(response);
    const { headers } = response;
    const commit = headers.get('x-repo-commit') ?? '';
    const etag = (headers.get('x-linked-etag') ?? headers.get('etag') ?? '').replace(/^W\/|"/g, '');
    // Both become file names, so nothing but a hash will do.
    if (GIT_HASH.test(commit) && (SHA256.test(etag) || GIT_HASH.test(etag))) return { commit, etag };
    const next = new URL(headers.get('location') ?? '', target);
    if (next.href === target.href || next.origin !== target.origin) break;
    target = next;
  }
  throw new Error('the server does not answer like a model hub');
}

/** The folder that holds `names` of a repository's main branch. If the cache has them all, nothing is asked of the hub. */
export async function hubFolder(repository: string, names: string[], options: DownloadOptions): Promise<string> {
  const root = join(hubCache(), `models--${repository.replace('/', '--')}`);
  const ref = join(root, 'refs', 'main');
  let commit = textIfAny(ref);
  const folder = () => join(root, 'snapshots', commit ?? '');
  if (commit && names.every((name) => existsSync(join(folder(), name)))) return folder();

  const endpoint = (process.env.HF_ENDPOINT || 'https://huggingface.co').replace(/\/+$/, '');
  commit = undefined;
  for (const name of names) {
    const url = `${endpoint}/${repository}/resolve/main/${name}`;
    await online(url, options, async () => {
      const found = await identify(url, options.signal);
      commit ??= found.commit;
      if (found.commit !== commit) throw new Error('the repository changed meanwhile');
      const [blob, link] = [join(root, 'blobs', found.etag), join(folder(), name)];
      const sha256 = SHA256.test(found.etag) ? found.etag : undefined;
      await download({ ...options, url, path: blob, title: `${repository}/${name}`, headers: authorization(), sha256 });
      await mkdir(folder(), { recursive: true });
      // Windows grants symbolic links only to some users.
      await symlink(relative(folder(), blob), link).catch(() => (existsSync(link) ? undefined : copyFile(blob, link)));
    });
  }
  await mkdir(dirname(ref), { recursive: true });
  await writeFileAtomic(ref, basename(folder()));
  return folder();
}

/** A place in the cache's folder for libraries' assets. */
export const assetPath = (name: string) =>
  join(pathVariable('HF_ASSETS_CACHE') || join(hubHome(), 'assets'), 'pepe', name);

/** A file from outside the hub. */
export async function assetFile(url: string, options: DownloadOptions): Promise<string> {
  const title = basename(url);
  const path = assetPath(title);
  if (!existsSync(path)) await online(url, options, () => download({ ...options, url, path, title }));
  return path;
}

const fingerprints = new Map<string, string>();

/** A file's SHA-256. The hub's cache names a large file by it, which saves reading the file. */
export async function fingerprint(file: string): Promise<string> {
  const real = realpathSync(file);
  if (basename(dirname(real)) === 'blobs' && SHA256.test(basename(real))) return basename(real);
  const { size, ctimeNs } = statSync(real, { bigint: true });
  const state = `${real} ${size} ${ctimeNs}`;
  const sha256 = fingerprints.get(state) ?? (await sha256OfFile(real));
  fingerprints.set(state, sha256);
  return sha256;
}
