/** The figure by which training picks its checkpoint. */
import type { ClipScores } from '../../data/scores.ts';
import { postprocess } from '../../ensembles/postprocess.ts';
import { clipF1, intersectionF1, PSDS1, PSDS2, psds } from '../../metrics/index.ts';
import type { Model } from './plan.ts';
import type { Syllabus } from './syllabus.ts';
import { hasOnlyTags, truthOf } from './truth.ts';

/** Validation during training has a median of its own, so that a model's post-processing can change without retraining. */
const MEDIAN_FRAMES = 5;

/** From the scores of the syllabus's `checked` clips. */
export function objectiveOf({ recipe, material }: Model, { validation }: Syllabus, classes: string[]) {
  const truth = validation.map(truthOf);
  const heldOut = material.heldOut.map((clip, i) => truthOf({ ...clip, name: String(i) }));
  return (clips: ClipScores[]): number => {
    const scores = postprocess(
      { classes, clips: clips.slice(0, truth.length) },
      { median: MEDIAN_FRAMES * recipe.frameSeconds },
    );
    if (hasOnlyTags(validation)) return clipF1(scores, truth).macro;
    if (recipe.objective !== 'f1') return psds(scores, truth, recipe.objective === 'psds1' ? PSDS1 : PSDS2).classMean;
    const weak = { classes, clips: clips.slice(truth.length).map((clip, i) => ({ ...clip, name: String(i) })) };
    const hasTags = heldOut.some(({ events }) => events.length > 0);
    return intersectionF1(scores, truth).macro + (hasTags ? clipF1(weak, heldOut).macro : 0);
  };
}
