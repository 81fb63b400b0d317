/** The charts of a report: score against energy, PSD-ROC and learning curves. */
import { mean } from '../../data/statistics.ts';
import { compact } from '../../data/words.ts';
import type { Epoch } from '../../heads/selection.ts';
import { formatEnergy } from '../energy/energy.ts';
import { chart, legend, linearAxis, type Point, wideAxis } from './chart.ts';
import type { Content } from './content.ts';
import { type Html, html } from './html.ts';
import { METRIC_TITLES } from './words.ts';

/** The CSS class of a run's colour; `other` for those without their own. */
export type ColourOf = (name: string) => string;

export function coloursOf({ rows, rocs, learning }: Content): ColourOf {
  const leading = [...rocs, ...learning, ...rows.filter(({ earlier }) => !earlier)].map(({ name }) => name);
  const names = [...new Set(leading)].slice(0, 8);
  return (name) => (names.includes(name) ? `c${names.indexOf(name)}` : 'other');
}

const keyed = (list: { name: string }[], colourOf: ColourOf) =>
  list.map(({ name }) => ({ name, style: colourOf(name) }));

/** The points that no cheaper one matches, from the cheapest on. */
function frontier(points: Point[]): Point[] {
  const kept: Point[] = [];
  for (const point of points.toSorted((a, b) => a[0] - b[0] || b[1] - a[1]))
    if (point[1] > (kept.at(-1)?.[1] ?? -Infinity)) kept.push(point);
  return kept;
}

export function energyCharts({ rows: all, splits, shown }: Content, colourOf: ColourOf): Html {
  const rows = all.filter(({ scores }) => scores[shown].length > 0);
  const x = wideAxis(
    'kWh, with extraction',
    rows.map(({ energy }) => energy.whole.kwh),
  );
  const charts = (splits[shown].tagsOnly ? (['clipF1'] as const) : (['psds1', 'psds2'] as const)).map((metric) => {
    const dots = rows.toReversed().map(({ name, scores, energy }) => {
      const value = mean(scores[shown].map((score) => score[metric]));
      const title = `${name}: ${value.toFixed(3)} for ${formatEnergy(energy.whole)}`;
      return { point: [energy.whole.kwh, value] as Point, style: colourOf(name), title };
    });
    const points = frontier(dots.map(({ point }) => point));
    const y = linearAxis('', [points[points.length - 1][1]]);
    const lines = [{ points, form: 'steps' as const, style: 'frontier', title: 'the best score for the energy' }];
    return chart(METRIC_TITLES[metric], x, y, { lines, dots });
  });
  const entries = keyed(rows, colourOf).filter(({ style }) => style !== 'other');
  if (entries.length < rows.length) entries.push({ name: `${rows.length - entries.length} more`, style: 'other' });
  return html`${legend(entries)}<div class="pair">${charts}</div>`;
}

export function rocCharts({ rocs }: Content, colourOf: ColourOf): Html {
  const charts = (['psds1', 'psds2'] as const).map((metric) => {
    const lines = rocs.toReversed().map(({ name, [metric]: { efpr, tpr } }) => {
      const points = efpr.map((rate, i): Point => [rate, tpr[i]]);
      return { points, form: 'steps' as const, style: colourOf(name), title: name };
    });
    const x = linearAxis('effective false positives an hour', rocs[0][metric].efpr);
    return chart(METRIC_TITLES[metric], x, linearAxis('effective true positive rate', [1]), { lines });
  });
  return html`${legend(keyed(rocs, colourOf))}<div class="pair">${charts}</div>`;
}

const OBJECTIVES: Record<string, string> = {
  ...METRIC_TITLES,
  f1: 'intersection F1, plus clip F1 on any held-out weak clips',
  psds1: 'class mean of PSDS-1',
  psds2: 'class mean of PSDS-2',
};

export function learningCharts({ learning }: Content, colourOf: ColourOf): Html {
  const seeds = learning.toReversed().flatMap(({ name, seeds }) => seeds.map((seed) => ({ name, ...seed })));
  const epochs = seeds.flatMap((seed) => seed.epochs);
  const x = linearAxis(
    'training steps',
    epochs.map(({ step }) => step),
    compact,
  );
  const draw = (title: string, subtitle: string, read: (epoch: Epoch) => number) => {
    const pointOf = (epoch: Epoch): Point => [epoch.step, read(epoch)];
    const lines = seeds.map(({ name, epochs }) => ({
      points: epochs.map(pointOf),
      form: 'line' as const,
      style: colourOf(name),
      title: name,
    }));
    const dots = seeds.flatMap(({ name, epochs, bestStep }) =>
      epochs
        .filter(({ step }) => step === bestStep)
        .map((epoch) => ({ point: pointOf(epoch), style: colourOf(name), title: `${name}: kept at step ${bestStep}` })),
    );
    return chart(title, x, linearAxis(subtitle, epochs.map(read)), { lines, dots });
  };
  const objectives = learning.map(({ objective }) => OBJECTIVES[objective] ?? objective);
  const isShared = new Set(objectives).size === 1;
  const measure = isShared ? objectives[0] : "each model's own objective";
  const entries = keyed(learning, colourOf).map((entry, i) => ({ ...entry, note: !isShared && objectives[i] }));
  return html`${legend(entries)}<div class="pair">
${draw('Validation', measure, ({ objective }) => objective)}${draw('Training', 'supervised loss', ({ supervised }) => supervised)}</div>`;
}
