import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';

/** The paths of all that is in a folder and below it, from that folder. */
export const filesIn = (folder) => (existsSync(folder) ? readdirSync(folder, { recursive: true }).sort() : []);

/** How far `pepe run` has got with the tests' project, going by its files alone. */
export function stageOf(project) {
  const [cache, runs] = [filesIn(join(project, 'cache/embeddings')), filesIn(join(project, 'runs'))];
  if (cache.length === 0) return 'checking';
  if (!cache.some((path) => path.endsWith('_index.json'))) return 'extraction';
  if (!runs.some((path) => path.endsWith('model.json'))) return 'training';
  return runs.filter((path) => /results.*json$/.test(path)).length < 2 ? 'scoring' : 'done';
}
