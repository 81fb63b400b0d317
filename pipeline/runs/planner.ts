/** From a project's settings and data to its systems. */
import { UserError } from '../../data/errors.ts';
import { keyOf } from '../../data/keys.ts';
import { cutWindows } from '../../data/windows.ts';
import { checkPostprocess } from '../../ensembles/postprocess.ts';
import { WINDOW_SECONDS } from '../../extractors/encoder.ts';
import { TRAINING_VERSION } from '../../heads/settings.ts';
import type { Dataset } from '../dataset/index.ts';
import type { Embedding } from '../embeddings/settings.ts';
import type { Project } from '../project/index.ts';
import { SettingError } from '../project/issues.ts';
import type { Finishing } from '../project/schema.ts';
import { variantName } from '../project/sweep.ts';
import { fingerprint, type Material, materialOf, type Pool } from './material.ts';
import { type Ensemble, type Model, modelsOf, type System, validationClips } from './plan.ts';
import { readingOf } from './reading.ts';
import { type DataSize, fittingDecay, RECIPES, type Recipe, secondRound, withParts } from './recipes.ts';

/** The shortest chunk, as a share of the window. */
const SHORTEST = 1 / 20;

/** While an encoder learns, a shard holds about this many windows, which bounds its memory. */
const TUNING_ROWS = 3;

type Printed = Material & { fingerprint: string };

function sizeOf({ pools }: Material, lengthSeconds: number, variants: number, isTaught: boolean): DataSize {
  const windowsOf = ({ clips }: Pool) =>
    clips.reduce((sum, clip) => sum + cutWindows(clip, { lengthSeconds }).length, 0);
  const labeled = pools.filter(({ kind }) => kind !== 'unlabeled');
  const taught = isTaught ? pools.filter((pool) => !labeled.includes(pool)) : [];
  const total = (some: Pool[]) => some.reduce((sum, pool) => sum + windowsOf(pool), 0);
  return {
    labeled: total(labeled) * (1 + variants) + total(taught),
    stepsPerPass: Math.max(1, Math.min(...labeled.map((pool) => Math.floor(windowsOf(pool) / pool.size)))),
  };
}

function checkMix(parts: number, embedding: Embedding): void {
  const widths = embedding.kind === 'stack' ? embedding.members.map(({ width }) => width) : [embedding.width];
  if (parts === 1 || (parts === widths.length && new Set(widths).size === 1)) return;
  const remedy = 'Give it a stack of that many members of one width, such as layers of one encoder.';
  throw new SettingError(
    ['mix'],
    `cannot blend ${parts} parts of ${embedding.name}, which is ${widths.join(' + ')} wide. ${remedy}`,
  );
}

function checkFinishing({ postprocess = {} }: Finishing, classes: string[]): void {
  try {
    checkPostprocess(postprocess, classes);
  } catch (error) {
    throw error instanceof UserError ? new SettingError(['postprocess'], error.message) : error;
  }
}

/** Returns a function from a name to its systems: one for each seed of a model, or one ensemble. */
export function planner(
  project: Project,
  dataset: Dataset,
  embeddings: Map<string, Embedding>,
): (name: string) => System[] {
  const validation = fingerprint(validationClips(dataset));
  const planned = new Map<string, System[]>();
  const materials = new Map<string, Printed>();

  function materialFor(use: Parameters<typeof materialOf>[1], usesUnlabeled: boolean): Printed {
    const key = keyOf([use.batch, use.fraction, use.weakHoldOut, use.objective === 'f1', usesUnlabeled]);
    const known = materials.get(key);
    if (known) return known;
    const material = materialOf(dataset.sources, use, usesUnlabeled);
    const pools = material.pools.map(({ kind, size, clips }) => [kind, size, fingerprint(clips)]);
    const printed = { ...material, fingerprint: keyOf([pools, fingerprint(material.heldOut)]) };
    materials.set(key, printed);
    return printed;
  }

  function keyedModel(model: Omit<Model, 'key'> & { material: Printed }): Model {
    const { recipe, embedding, windowSeconds, material, teacher, continues, tuning, cached, atInput } = model;
    const inputs = [
      embedding.key,
      windowSeconds,
      material.fingerprint,
      validation,
      dataset.classes,
      teacher?.key,
      continues?.key,
      ...(atInput || tuning ? [atInput, tuning, cached.key] : []),
    ];
    return { ...model, key: keyOf([TRAINING_VERSION, recipe, inputs]) };
  }

  function keyedEnsemble(ensemble: Omit<Ensemble, 'key' | 'kind'>): Ensemble {
    const { members, weights, choose, finishing } = ensemble;
    const choice = choose && [choose, validation, finishing.postprocess, project.scoring.dropEventFree];
    return { ...ensemble, kind: 'ensemble', key: keyOf([members.map(({ key }) => key), weights, choice]) };
  }

  function planEnsemble(name: string): System[] {
    const { members, weights, choose, postprocess, tune } = project.ensembles[name];
    const parts = members.map(plan);
    // A member's seeds share its weight.
    const shares = parts.flatMap((seeds, i) => seeds.map(() => (weights?.[i] ?? 1) / seeds.length));
    return [keyedEnsemble({ name, members: parts.flat(), weights: shares, choose, finishing: { postprocess, tune } })];
  }

  function planTeacher(name: string, windowSeconds: number): System {
    const members = plan(name);
    if (members.flatMap(modelsOf).some(({ embedding }) => embedding.windowSeconds < windowSeconds))
      throw new SettingError(
        ['teacher'],
        `hears shorter windows than this model's ${windowSeconds} s. Set a shorter resolution.`,
      );
    return members.length === 1
      ? members[0]
      : keyedEnsemble({ name, members, weights: members.map(() => 1), finishing: {} });
  }

  /** A model that has no other way to learn from unlabelled clips goes on to label them itself. */
  function withSelfTraining(model: Model, share: number): Model {
    if (share === 0 || model.teacher || model.recipe.method !== 'supervised') return model;
    const material = materialFor(model.recipe, true);
    if (material.pools.every(({ kind }) => kind !== 'unlabeled')) return model;
    const recipe = secondRound(model.recipe, share);
    const first = { ...model, laterSteps: recipe.maxSteps };
    return keyedModel({ ...model, material, recipe, teacher: first, continues: first });
  }

  /** A mean teacher, and then a new student that learns from it alone, on the same schedule. */
  function distilled(model: Omit<Model, 'key'> & { material: Printed }, distill: Recipe['distill'] = 'soft'): Model {
    const { recipe } = model;
    const first = keyedModel({ ...model, recipe: { ...recipe, method: 'mean-teacher' }, laterSteps: recipe.maxSteps });
    return keyedModel({ ...model, recipe: { ...recipe, distill }, teacher: undefined, continues: first });
  }

  function planModel(name: string): System[] {
    const { embedding: source, teacher: taughtBy, resolution, postprocess, tune, ...rest } = project.models[name];
    const { recipe: recipeName = 'quick', seeds = 1, sedLayer, atLayer, finetune, ...given } = rest;
    const named = embeddings.get(source) as Embedding;
    const longest = named.windowSeconds;
    const windowSeconds = resolution ?? longest;
    if (windowSeconds > longest || windowSeconds < SHORTEST * longest)
      throw new SettingError(['resolution'], `choose from ${SHORTEST * longest} to ${longest} seconds.`);
    checkMix(given.mix ?? 1, named);
    const teacher = taughtBy ? planTeacher(taughtBy, windowSeconds) : undefined;

    const definition = RECIPES[recipeName];
    const defaults = definition.settings({ head: given.head ?? definition.head, teacher: taughtBy });
    // Frames shrink with the window when the audio is slowed down.
    const frameSeconds = defaults.frameSeconds * (longest / WINDOW_SECONDS);
    const settings = { ...defaults, frameSeconds, ...given, batch: { ...defaults.batch, ...given.batch } };
    const material = materialFor(settings, settings.method !== 'supervised' || teacher !== undefined);
    // Without weak labels nothing teaches a weighted mean, or an AT adapter, what a clip's score should be.
    const hasTags = material.pools.some(({ kind }) => kind === 'weak');
    if (!hasTags) settings.pooling = given.pooling ?? 'max';
    if (!hasTags && typeof atLayer === 'number')
      throw new SettingError(
        ['atLayer'],
        'the AT adapter learns from weak labels, and there are none. Remove atLayer.',
      );
    const reading = readingOf(named, { head: settings.head, sedLayer, atLayer: hasTags ? atLayer : 'none', finetune });
    const batchRows = material.pools.reduce((sum, { size }) => sum + size, 0);
    if (reading.tuning) settings.shards = given.shards ?? Math.ceil(batchRows / TUNING_ROWS);
    const schedule = definition.schedule(
      sizeOf(material, windowSeconds, settings.variants, teacher !== undefined),
      settings,
    );
    const common = {
      kind: 'model' as const,
      ...reading,
      windowSeconds,
      material,
      teacher,
      finishing: { postprocess, tune },
    };

    // The first round is the same whatever follows it.
    const shared = withParts(
      { ...settings, ...schedule, selfTrain: 0 },
      {
        adapters: settings.head === 'adapters',
        atAdapter: reading.atInput !== undefined,
        encoder: reading.tuning !== undefined,
        spectrogram: finetune === 'all',
      },
    );
    if (recipeName === 'passt-sed' || shared.method === 'sdmt')
      shared.averageDecay = given.averageDecay ?? fittingDecay(shared);

    return Array.from({ length: seeds }, (_, i) => {
      const recipe = { ...shared, seed: shared.seed + i };
      const model = { ...common, name: variantName(name, seeds > 1 ? [`seed=${recipe.seed}`] : []), recipe };
      return recipe.method === 'sdmt'
        ? distilled(model, given.distill)
        : withSelfTraining(keyedModel(model), settings.selfTrain);
    });
  }

  function plan(name: string): System[] {
    const section = Object.hasOwn(project.models, name) ? 'models' : 'ensembles';
    try {
      const systems = planned.get(name) ?? (section === 'models' ? planModel(name) : planEnsemble(name));
      planned.set(name, systems);
      checkFinishing(systems[0].finishing, dataset.classes);
      return systems;
    } catch (error) {
      throw error instanceof SettingError ? project.fault([section, name, ...error.path], error.message) : error;
    }
  }
  return plan;
}
