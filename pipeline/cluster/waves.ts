/** Cuts what a workspace lacks into tasks that can run side by side, and finds the rows that they wait for. */
import { windowId } from '../../data/cache/rows.ts';
import { Store } from '../../data/cache/store.ts';
import { keyOf } from '../../data/keys.ts';
import { type Embedding, withMembers } from '../embeddings/settings.ts';
import { Builder, type Need } from '../runs/builder.ts';
import { Evaluator } from '../runs/evaluate.ts';
import { staleSystems } from '../runs/mend.ts';
import { type Model, modelsOf, type System } from '../runs/plan.ts';
import { readModelRecord } from '../runs/trained.ts';
import type { Workspace } from '../runs/workspace.ts';

function inputsOf(system: System): System[] {
  return system.kind === 'ensemble' ? system.members : [system.teacher ?? [], system.continues ?? []].flat();
}

/** The workspace's systems and all that they build on, in an order that the settings alone decide. */
export function allSystems({ systems }: Workspace): System[] {
  const all = new Set([...systems.values()].flat());
  for (const system of all) for (const input of inputsOf(system)) all.add(input);
  return [...all];
}

/** Changes with anything that changes a model or an ensemble. */
export function planKey(workspace: Workspace): string {
  return keyOf(allSystems(workspace).map(({ key }) => key));
}

/** The systems that are stale, and the sets of clips that a result takes. */
export function outstanding(workspace: Workspace) {
  const builder = new Builder(workspace, {});
  return { builder, ...staleSystems(workspace, builder, new Evaluator(workspace, builder)) };
}

/** All of the cache's rows that the outstanding work reads. */
export function needsOf(workspace: Workspace): Need[] {
  const { builder, stale, sets } = outstanding(workspace);
  return builder.needs(stale, sets);
}

export interface Lack {
  embedding: Embedding;
  windows: Set<string>;
  recordings: Set<string>;
}

/** Those of the rows that the cache lacks, by embedding. */
export async function lacksOf(workspace: Workspace, signal?: AbortSignal): Promise<Lack[]> {
  const found = new Map<string, Lack & { store: Store }>();
  async function visit({ embedding, windows }: Need): Promise<void> {
    const lack = found.get(embedding.key) ?? {
      embedding,
      store: await Store.scan(embedding.path, { signal }),
      windows: new Set<string>(),
      recordings: new Set<string>(),
    };
    found.set(embedding.key, lack);
    const missing = windows.filter((window) => !lack.store.placeOf(windowId(window)));
    for (const window of missing) {
      lack.windows.add(windowId(window));
      lack.recordings.add(window.recording.hash);
    }
    if (embedding.kind !== 'stack' || missing.length === 0) return;
    for (const member of embedding.members) await visit({ embedding: member, windows: missing });
  }
  for (const need of needsOf(workspace)) await visit(need);
  return [...found.values()].filter(({ windows }) => windows.size > 0);
}

/** The embeddings whose encoders a model's task runs: for fine-tuning it, or for a fine-tuned teacher's labels. */
export function tunedEmbeddings({ system }: Piece): Embedding[] {
  const models = system.kind === 'model' ? [system, ...inputsOf(system).flatMap(modelsOf)] : [];
  return withMembers(models.filter((model) => model.tuning).map(({ embedding }) => embedding));
}

/** One task's work. Systems that share a key, and so differ at most in post-processing, are one piece. */
export interface Piece {
  system: System;
  /** Its own key, and those of the earlier rounds that it trains on the way. */
  keys: string[];
}

/** A model comes in the first wave after all the models that it builds on. No model is in two pieces. */
export function wavesOf(workspace: Workspace): { models: Piece[][]; ensembles: Piece[] } {
  const { builder, stale, sets } = outstanding(workspace);
  const isTrained = (model: Model) => readModelRecord(workspace.folderOf(model)) !== undefined;
  const awaited = (model: Model) =>
    isTrained(model) ? [] : inputsOf(model).flatMap((input) => modelsOf(input).filter((one) => !isTrained(one)));

  const wanted = new Set(stale.map(({ key }) => key));
  const unscored = stale
    .flatMap(modelsOf)
    .filter((one) => wanted.has(one.key) || builder.needs([one], sets).length > 0);
  const models = new Map(unscored.map((model) => [model.key, model]));
  const scored = new Set(models.keys());
  const users = new Map<string, Set<string>>();
  for (const model of models.values()) {
    for (const input of awaited(model)) {
      if (!models.has(input.key)) models.set(input.key, input);
      users.set(input.key, (users.get(input.key) ?? new Set<string>()).add(model.key));
    }
  }

  /** A round that serves only the next one stays in its task, which spares a second wait in the queue. */
  const roundsOf = ({ key, continues: first }: Model): string[] =>
    first && !scored.has(first.key) && users.get(first.key)?.size === 1 && users.get(first.key)?.has(key)
      ? [key, ...roundsOf(first)]
      : [key];
  const inner = new Set([...models.values()].flatMap((model) => roundsOf(model).slice(1)));
  const depths = new Map<string, number>();
  function depthOf(model: Model): number {
    const after = (input: Model) => depthOf(input) + (inner.has(input.key) ? 0 : 1);
    const depth = depths.get(model.key) ?? Math.max(0, ...awaited(model).map(after));
    depths.set(model.key, depth);
    return depth;
  }

  const waves: Piece[][] = [];
  for (const model of models.values()) {
    if (inner.has(model.key)) continue;
    waves[depthOf(model)] ??= [];
    waves[depthOf(model)].push({ system: model, keys: roundsOf(model) });
  }
  const ensembles = new Map(stale.filter(({ kind }) => kind === 'ensemble').map((system) => [system.key, system]));
  return { models: waves, ensembles: [...ensembles].map(([key, system]) => ({ system, keys: [key] })) };
}
