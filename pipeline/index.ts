/** The library. Each command of the command line is a thin call of a function here. docs/library.md has examples. */
export { UserError } from '../data/errors.ts';
export type { AnnotatedSpan, ClipTruth, SoundEvent, Span } from '../data/events.ts';
export { readScoreFolder, writeScoreFolder } from '../data/score-tables.ts';
export type { ClipScores, ScoreSet, Steps } from '../data/scores.ts';
export * from '../ensembles/index.ts';
export { ENCODER_NAMES } from '../extractors/index.ts';
export * from '../metrics/index.ts';
export { standardErrorProgress } from './cli/progress.ts';
export { type SlurmJob, type Submission, type SubmitOptions, submit } from './cluster/submit.ts';
export { type CompareOptions, type Comparison, compare, type Verdict } from './compare.ts';
export type { CommonOptions, ComputeOptions, Progress, ProjectOptions, Task } from './context.ts';
export { type CheckOptions, check } from './dataset/check.ts';
export type { DatasetReport } from './dataset/summary.ts';
export { type DemoOptions, demo } from './demo/index.ts';
export type { Extraction } from './embeddings/fill.ts';
export {
  type CacheEntry,
  listCache,
  type Pruned,
  type PruneOptions,
  pruneCache,
  verifyCache,
} from './embeddings/manage.ts';
export { type ImportOptions, importEmbeddings } from './embeddings/register.ts';
export { type LoadEmbeddingsOptions, loadEmbeddings } from './embeddings/table.ts';
export type { Energy, EnergyPart } from './energy/energy.ts';
export { type InitOptions, type InitResult, init } from './init/index.ts';
export * from './predict/index.ts';
export { type Report, type ReportOptions, report } from './report/index.ts';
export type { Cost, RunEnergy } from './runs/costs.ts';
export type { SplitScore } from './runs/evaluate.ts';
export { type ExtractOptions, extract } from './runs/extract.ts';
export { type Ledger, ledgerTable, runs } from './runs/ledger.ts';
export type { RunResult } from './runs/results.ts';
export { type RunOptions, run } from './runs/run.ts';
export { exportScores, loadScores, type ScoresOptions, scoresTable } from './runs/scores.ts';
export { type ScoreOptions, score } from './score.ts';
export { type Tagged, type TagOptions, tag } from './tag.ts';
