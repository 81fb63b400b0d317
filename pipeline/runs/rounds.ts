/** A second round of training: where it starts, and how the two rounds become one run. */
import { METHODS } from '../../heads/methods/index.ts';
import type { Network } from '../../heads/network.ts';
import type { Trained, TrainOptions } from '../../heads/train.ts';
import type { Recipe } from './recipes.ts';
import type { Syllabus } from './syllabus.ts';
import { type ModelRecord, readAverage, readHead, type StoredModel } from './trained.ts';

export type Outcome = Pick<Trained, 'weights' | 'average'> & Pick<ModelRecord, 'epochs' | 'bestStep' | 'stepSeconds'>;

export const distills = ({ method }: Recipe) => METHODS[method]?.distills === true;

/** The first round's flat vector. `network` has that round's encoder, if it has any. */
async function weightsOf({ folder }: StoredModel, network: Network): Promise<Float32Array> {
  const all = network.initialWeights(0);
  all.set((await readHead(folder)).weights);
  return all;
}

/**
 * Self-training goes on from the first round's weights. Distillation starts afresh, beside the first round's mean
 * teacher or, where no unlabelled clip called for one, its student.
 */
export async function startOf(
  first: StoredModel,
  { recipe, syllabus }: { recipe: Recipe; syllabus: Syllabus },
  continued: () => Promise<Network>,
): Promise<Pick<TrainOptions, 'weights' | 'average'>> {
  const student = async () => weightsOf(first, await continued());
  if (!distills(recipe)) return { weights: await student() };
  const averaged = recipe.consistencyOn === 'all' || syllabus.pools.some(({ kind }) => kind === 'unlabeled');
  return { average: await (averaged ? readAverage(first.folder) : student()) };
}

/** Both rounds as one run. Self-training gives way to the weights that it started from unless validation prefers its own. */
export function joinRounds(first: ModelRecord, second: Outcome, started?: Float32Array): Outcome {
  const scoreOf = ({ epochs, bestStep }: Pick<Outcome, 'epochs' | 'bestStep'>) =>
    epochs.find(({ step }) => step === bestStep)?.objective ?? 0;
  const before = first.epochs[first.epochs.length - 1].step;
  const kept = started && scoreOf(second) <= scoreOf(first) ? started : undefined;
  return {
    weights: kept ?? second.weights,
    epochs: [...first.epochs, ...second.epochs.map((epoch) => ({ ...epoch, step: before + epoch.step }))],
    bestStep: kept ? first.bestStep : before + second.bestStep,
    stepSeconds: first.stepSeconds + second.stepSeconds,
  };
}
