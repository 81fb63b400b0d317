/** Every metric at once, as the plain JSON that commands print and runs store. */
import { UserError } from '../data/errors.ts';
import type { ClipTruth } from '../data/events.ts';
import { keyOf } from '../data/keys.ts';
import type { Thresholds } from '../data/score-tracks.ts';
import type { ScoreSet } from '../data/scores.ts';
import { type Interval, intervalOf, resamples } from './bootstrap.ts';
import { type ClipDetections, changesOver, type Decisions, decide, decisionsOf, labelsOf } from './detections.ts';
import { F1_NAMES, type F1Name, f1Measure } from './f1.ts';
import { type MetricName, SCENARIOS } from './measures.ts';
import { type Counter, completeSettings, type PsdsSettings, psdsMeasure, shortSweep } from './psds.ts';
import { classMean, type Measure, type Reference, referenceOf, scoresFor, unitWeights } from './reference.ts';
import { sweep } from './sweep.ts';

/** `psds` is there when custom settings were given. */
export type Metrics<Value = number> = Record<MetricName, Value> & { psds?: Value };

/** All values lie in 0..1. */
export interface Score extends Metrics {
  clips: number;
  /** Equal for scores of the same clips. */
  fingerprint: string;
  /** The mean of the classes' own PSDS, which is steadier than PSDS on a small set. */
  classMean: { psds1: number; psds2: number; psds?: number };
  /** The classes that have a reference event, with how many. */
  byClass: Record<string, Metrics & { events: number }>;
  /** Classes of the detector that have no reference event. They have no part in any figure. */
  classesWithoutEvents?: string[];
  /** Labelled classes that the detector lacks. They score zero. */
  classesWithoutScores?: string[];
  /** With `bootstrap`, unless all clips are of one group. */
  intervals?: Metrics<Interval>;
}

export interface ScoreSetOptions {
  /** For the F1s: a score above this is a detection; 0.5 by default. */
  thresholds?: Thresholds;
  /** Leaves out clips without events, as the DCASE baseline does. */
  dropEventFree?: boolean;
  /** The number of resamples behind `intervals`; none by default. */
  bootstrap?: number;
  seed?: number;
  /** Settings for one more PSDS. */
  psds?: Partial<PsdsSettings>;
}

/** Scores the clips of `truth`, each of which must have scores under its name. */
export function scoreSet(all: ScoreSet, truth: ClipTruth[], options: ScoreSetOptions = {}): Score {
  const reference = referenceOf(truth, all.classes, options);
  const scores = scoresFor(reference, all);
  const [byFrames, byTags] = [false, true].map((tags) => decide(reference, scores, options.thresholds ?? 0.5, tags));
  const count: Counter = options.bootstrap
    ? (criteria) => sweep(reference, scores, criteria)
    : shortSweep(reference, scores);
  return summarise(reference, all.classes.length, count, (name) => (name === 'clipF1' ? byTags : byFrames), options);
}

export interface ScoreDetectionsOptions extends Omit<ScoreSetOptions, 'thresholds'> {
  /** The index of the operating point that the F1s are of; the middle one by default. */
  f1Point?: number;
}

/** Scores the detections at one or more operating points. A clip that a point does not list has none there. */
export function scoreDetections(
  points: ClipDetections[][],
  truth: ClipTruth[],
  options: ScoreDetectionsOptions = {},
): Score {
  const { f1Point = (points.length - 1) >> 1 } = options;
  if (!points[f1Point]) throw new UserError(`there is no operating point ${f1Point} among the ${points.length} given`);
  const labels = labelsOf(points);
  const reference = referenceOf(truth, labels, options);
  const decisions = points.map((point) => decisionsOf(reference, point));
  const count: Counter = (criteria) => changesOver(reference, decisions, criteria);
  return summarise(reference, labels.length, count, () => decisions[f1Point], options);
}

function summarise(
  reference: Reference,
  detectorClasses: number,
  count: Counter,
  decisionsFor: (name: F1Name) => Decisions,
  options: ScoreSetOptions,
): Score {
  const { classes, clips } = reference;
  const events = classes.map(() => 0);
  for (const clip of clips) for (const [c, spans] of clip.events) events[c] += spans.length;
  if (!events.some(Boolean)) throw new UserError('the labels hold no event, so there is nothing to score against');

  const scenarios = Object.entries({ ...SCENARIOS, ...(options.psds && { psds: completeSettings(options.psds) }) });
  const measures: [string, Measure][] = [
    ...scenarios.map(([name, settings]): [string, Measure] => [name, psdsMeasure(reference, count, settings)]),
    ...F1_NAMES.map((name): [string, Measure] => [name, f1Measure(name, reference, decisionsFor(name))]),
  ];
  const eachMetric = <Value>(value: (m: number) => Value) =>
    Object.fromEntries(measures.map(([name], m) => [name, value(m)])) as Metrics<Value>;
  const results = measures.map(([, measure]) => measure(unitWeights(reference)));
  const { psds1, psds2, psds } = eachMetric((m) => classMean(results[m].byClass));
  const rows = classes.map((label, c) => [label, { events: events[c], ...eachMetric((m) => results[m].byClass[c]) }]);
  const score: Score = {
    clips: clips.length,
    fingerprint: keyOf(clips.map(({ name }) => name)),
    ...eachMetric((m) => results[m].overall),
    classMean: { psds1, psds2, ...(psds !== undefined && { psds }) },
    byClass: Object.fromEntries(rows.filter((_, c) => events[c] > 0)),
  };

  const withoutEvents = classes.filter((_, c) => c < detectorClasses && events[c] === 0);
  const withoutScores = classes.filter((_, c) => c >= detectorClasses && events[c] > 0);
  if (withoutEvents.length > 0) score.classesWithoutEvents = withoutEvents;
  if (withoutScores.length > 0) score.classesWithoutScores = withoutScores;
  if (options.bootstrap && reference.groups > 1) {
    const draws = Array.from(resamples(reference, options.bootstrap, options.seed), (weights) =>
      measures.map(([, measure]) => measure(weights).overall),
    );
    score.intervals = eachMetric((m) => intervalOf(draws.map((draw) => draw[m])));
  }
  return score;
}
