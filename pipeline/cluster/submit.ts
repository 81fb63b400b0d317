/** `pepe run --slurm`: plans here, and hands what is missing to Slurm as job arrays. docs/cluster.md describes it. */
import { randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { UserError } from '../../data/errors.ts';
import { counted, someOf } from '../../data/words.ts';
import { describeEncoder } from '../../extractors/index.ts';
import type { CommonOptions } from '../context.ts';
import { downloadOptions } from '../embeddings/resolve.ts';
import type { Embedding } from '../embeddings/settings.ts';
import { plansOf } from '../runs/left-out.ts';
import { mendRuns } from '../runs/mend.ts';
import type { RunOptions } from '../runs/run.ts';
import { listFolder, readRecord, writeRecord } from '../runs/store.ts';
import { openWorkspace, type Workspace } from '../runs/workspace.ts';
import { logPattern, mostArrayTasks, queuedJobs, quoted, sbatchArguments, slurm } from './slurm.ts';
import { PLAN_FILE, type Plan, type Task } from './task.ts';
import { allSystems, type Lack, lacksOf, type Piece, planKey, tunedEmbeddings, wavesOf } from './waves.ts';

export interface SubmitOptions extends RunOptions {
  /** The tasks that share the extraction; by default they follow its size. */
  shards?: number;
  /** The most tasks that run at once. */
  maxTasks?: number;
  /** sbatch's long options for every job, as NAME=VALUE or NAME, such as `time=2:00:00`. */
  sbatch?: string[];
  /** Over those, for extraction. */
  sbatchExtract?: string[];
  /** Over those, for models and ensembles. */
  sbatchTrain?: string[];
  /** Gives the jobs and their scripts, and submits nothing. */
  dryRun?: boolean;
}

/** One job array. */
export interface SlurmJob {
  name: string;
  /** Slurm's; none in a dry run. */
  id?: string;
  /** What each task makes, in the array's order. */
  tasks: string[];
  /** The jobs that must succeed first. */
  after: string[];
  /** The job that must end first, however it does, so that `maxTasks` holds across arrays. */
  behind?: string;
  /** sbatch's arguments, other than the dependencies and the script's file. */
  options: string[];
  script: string;
}

export interface Submission {
  /** Holds the scripts and the logs; none if there was nothing to do. */
  folder?: string;
  jobs: SlurmJob[];
}

/** Tasks that may all run at once, each with the keys of the embeddings or systems that it writes. */
interface Stage {
  name: string;
  options: string[];
  /** The embeddings whose encoders it may run. */
  embeddings: Embedding[];
  tasks: (Task & { keys: string[] })[];
}

const DEFAULTS = ['cpus-per-task=4', 'mem=8G', 'export=ALL', 'requeue'];
const SHARD_WINDOWS = { cpu: 2_500, gpu: 25_000 };
const MOST_DEFAULT_SHARDS = 32;
const JOBS_FILE = 'jobs.json';

/** sbatch's arguments for each kind of work. */
type Resources = Record<'extract' | 'tune' | 'train', string[]>;
type Submitted = { id: string; tasks: Stage['tasks'] };

const asksForGpu = (options: string[]) => options.some((option) => /^--(gpus|gres=.*gpu)/.test(option));

function resourcesOf({ sbatch = [], sbatchExtract = [], sbatchTrain = [], device }: SubmitOptions): Resources {
  const withGpu = (given: string[]) =>
    device === 'cuda' && !asksForGpu(sbatchArguments(given)) ? ['gres=gpu:1', ...given] : given;
  return {
    extract: sbatchArguments([...DEFAULTS, ...withGpu([...sbatch, ...sbatchExtract])]),
    tune: sbatchArguments([...DEFAULTS, ...withGpu([...sbatch, ...sbatchTrain])]),
    train: sbatchArguments([...DEFAULTS, ...sbatch, ...sbatchTrain]),
  };
}

/** The whole plan, unless the cache lacks only recordings that failed before and were left out. */
async function choosePlan(whole: Workspace, { progress, signal }: CommonOptions) {
  let first: Lack[] | undefined;
  for (const workspace of plansOf(whole)) {
    const lacks = await lacksOf(workspace, signal);
    first ??= lacks;
    if (lacks.length > 0) continue;
    const lost = workspace.leftOut?.length;
    if (lost) progress?.note(`Left out, as before: ${counted(lost, 'recording')}. \`pepe extract\` tries again.`);
    return { workspace, lacks };
  }
  return { workspace: whole, lacks: first ?? [] };
}

function shardTasks(lacks: Lack[], onGpu: boolean, shards?: number): Stage['tasks'] {
  const encoded = lacks.filter(({ embedding }) => embedding.kind === 'encoded');
  const windows = encoded.reduce((sum, lack) => sum + lack.windows.size, 0);
  const usual = Math.min(MOST_DEFAULT_SHARDS, Math.ceil(windows / SHARD_WINDOWS[onGpu ? 'gpu' : 'cpu']) || 1);
  const count = Math.min(shards ?? usual, new Set(lacks.flatMap(({ recordings }) => [...recordings])).size);
  const keys = lacks.map(({ embedding }) => embedding.key);
  return Array.from({ length: count }, (_, i) => ({
    name: `shard ${i + 1}/${count}`,
    shard: { index: i + 1, count },
    keys,
  }));
}

function stagesOf(workspace: Workspace, lacks: Lack[], { extract, tune, train }: Resources, shards?: number): Stage[] {
  const { models, ensembles } = wavesOf(workspace);
  const all = allSystems(workspace);
  const stageOf = (name: string, pieces: Piece[]): Stage => {
    const embeddings = pieces.flatMap(tunedEmbeddings);
    const tasks = pieces.map(({ system, keys }) => ({ name: system.name, place: all.indexOf(system), keys }));
    return { name, options: embeddings.length > 0 ? tune : train, embeddings, tasks };
  };
  const tasks = shardTasks(lacks, asksForGpu(extract), shards);
  return [
    { name: 'extract', options: extract, embeddings: lacks.map(({ embedding }) => embedding), tasks },
    ...models.map((wave, i) => stageOf(`models${i + 1}`, wave)),
    stageOf('ensembles', ensembles),
  ].filter(({ tasks }) => tasks.length > 0);
}

function scriptOf(folder: string, tasksBefore: number): string {
  const main = createRequire(import.meta.url).resolve('#dist/pipeline/cli/main.js');
  const command = [process.execPath, main, 'slurm-task', folder].map(quoted).join(' ');
  return `#!/bin/sh
export PEPE_THREADS="$SLURM_CPUS_ON_NODE"
exec ${command} $((${tasksBefore} + SLURM_ARRAY_TASK_ID))
`;
}

/** A stage is one array, or several if it has more than `most` tasks. */
function jobsOf(stages: Stage[], folder: string, most: number, maxTasks?: number): SlurmJob[] {
  const jobs: SlurmJob[] = [];
  let after: string[] = [];
  let tasksBefore = 0;
  for (const stage of stages) {
    const names: string[] = [];
    for (let from = 0; from < stage.tasks.length; from += most) {
      const name = stage.tasks.length > most ? `${stage.name}.${names.length + 1}` : stage.name;
      const tasks = stage.tasks.slice(from, from + most).map((task) => task.name);
      const options = [
        `--job-name=pepe-${name}`,
        ...stage.options,
        `--array=1-${tasks.length}${maxTasks ? `%${maxTasks}` : ''}`,
        '--nodes=1',
        '--ntasks=1',
        `--output=${logPattern(join(folder, name))}`,
        '--open-mode=append',
        '--kill-on-invalid-dep=yes',
      ];
      const behind = maxTasks ? names.at(-1) : undefined;
      jobs.push({ name, tasks, after, behind, options, script: scriptOf(folder, tasksBefore) });
      names.push(name);
      tasksBefore += tasks.length;
    }
    after = names;
  }
  return jobs;
}

/** Two submissions must not train one model, or fill one embedding, at once. */
async function refuseOverlap(slurmFolder: string, tasks: Stage['tasks']): Promise<void> {
  const earlier = listFolder(slurmFolder).flatMap(
    (name) => readRecord<{ jobs: Submitted[] }>(join(slurmFolder, name, JOBS_FILE))?.jobs ?? [],
  );
  const keys = new Set(tasks.flatMap((task) => task.keys));
  const shared = (job: Submitted) => job.tasks.filter((task) => task.keys.some((key) => keys.has(key)));
  const alike = earlier.filter((job) => shared(job).length > 0);
  if (alike.length === 0) return;
  const queued = await queuedJobs();
  const busy = alike.filter(({ id }) => queued.has(id));
  if (busy.length === 0) return;
  const names = someOf([...new Set(busy.flatMap(shared).map(({ name }) => name))], 4);
  const remedy = `Wait for them, name only other models, or stop them with: scancel ${busy.map(({ id }) => id).join(' ')}`;
  throw new UserError(`Earlier jobs are still queued or running for ${names}, so nothing was submitted. ${remedy}`);
}

/** All of the jobs, or none: a failure on the way cancels those before it. */
async function queue(jobs: SlurmJob[], folder: string, tasks: Stage['tasks'], { progress, signal }: CommonOptions) {
  const idOf = (name: string) => jobs.find((job) => job.name === name)?.id;
  const waiting = [...tasks];
  const submitted: Submitted[] = [];
  try {
    for (const job of jobs) {
      signal?.throwIfAborted();
      const file = join(folder, `${job.name}.sh`);
      await writeFile(file, job.script);
      const waits = [
        ...(job.after.length > 0 ? [`afterok:${job.after.map(idOf).join(':')}`] : []),
        ...(job.behind ? [`afterany:${idOf(job.behind)}`] : []),
      ];
      const dependency = waits.length > 0 ? [`--dependency=${waits.join(',')}`] : [];
      const { stdout, stderr } = await slurm('sbatch', ['--parsable', ...job.options, ...dependency, file]);
      if (stderr.trim()) progress?.note(stderr.trim());
      job.id = /^(\d+)(;.*)?$/m.exec(stdout)?.[1];
      if (!job.id) throw new UserError(`sbatch gave no job id for ${job.name}, so check squeue. It said: ${stdout}`);
      submitted.push({ id: job.id, tasks: waiting.splice(0, job.tasks.length) });
      await writeRecord(join(folder, JOBS_FILE), { jobs: submitted });
    }
  } catch (cause) {
    const ids = submitted.map(({ id }) => id);
    if (ids.length === 0) throw cause;
    const outcome = await slurm('scancel', ids).then(
      () => `The jobs before it were cancelled: ${ids.join(' ')}`,
      () => `The jobs before it still stand. Stop them with: scancel ${ids.join(' ')}`,
    );
    throw new UserError(`The submission broke off. ${(cause as Error).message}\n${outcome}`, undefined, { cause });
  }
}

/** Submits what `run` would do, and returns without waiting for it. */
export async function submit(options: SubmitOptions = {}): Promise<Submission> {
  const { shards, maxTasks, device, engine, dryRun } = options;
  for (const [name, count] of Object.entries({ '--shards': shards, '--max-tasks': maxTasks }))
    if (count !== undefined && !(Number.isSafeInteger(count) && count >= 1))
      throw new UserError(`${name} takes a whole number from 1 up.`);
  const resources = resourcesOf(options);
  if (!dryRun) await slurm('sbatch', ['--version']);

  const whole = await openWorkspace(options, options.names);
  if (!dryRun) mendRuns(whole);
  const { workspace, lacks } = await choosePlan(whole, options);
  const stages = stagesOf(workspace, lacks, resources, shards);
  if (stages.length === 0) return { jobs: [] };
  const { project, systems } = workspace;
  const slurmFolder = join(project.runsFolder, 'slurm');
  const time = new Date().toISOString().slice(0, 19).replaceAll(':', '');
  const folder = join(slurmFolder, `${time}-${randomBytes(2).toString('hex')}`);
  const jobs = jobsOf(stages, folder, await mostArrayTasks(), maxTasks);
  if (dryRun) return { folder, jobs };

  // Compute nodes are often offline, and a shared cache may know an encoder that this user has never fetched.
  const embeddings = stages.flatMap((stage) => stage.embeddings);
  for (const embedding of new Map(embeddings.map((one) => [one.key, one])).values())
    if (embedding.kind === 'encoded') await describeEncoder(embedding.settings, downloadOptions(options));
  const tasks = stages.flatMap((stage) => stage.tasks);
  await refuseOverlap(slurmFolder, tasks);
  const plan: Plan = { project, names: [...systems.keys()], key: planKey(workspace), device, engine, tasks };
  await writeRecord(join(folder, PLAN_FILE), plan);
  await queue(jobs, folder, tasks, options);
  return { folder, jobs };
}
