/** Arithmetic on the stretches of a recording that were listened to. */
import type { AnnotatedSpan, Span } from '../../data/events.ts';
import { remember } from '../../data/maps.ts';
import { firstEndingAfter, union } from '../../metrics/spans.ts';

/** What a recording has outside the spans. */
export function complement(spans: readonly Span[], durationSeconds: number): Span[] {
  const taken = union(spans);
  return [...taken, { onset: durationSeconds }]
    .map(({ onset }, i) => ({ onset: taken[i - 1]?.offset ?? 0, offset: Math.min(onset, durationSeconds) }))
    .filter(({ onset, offset }) => onset < offset);
}

/** The parts of `item` that lie within `bounds`, which are sorted and apart. */
export function within<Item extends Span>(item: Item, bounds: readonly Span[]): Item[] {
  const parts: Item[] = [];
  for (let i = firstEndingAfter(bounds, item.onset); i < bounds.length && bounds[i].onset < item.offset; i++)
    parts.push({
      ...item,
      onset: Math.max(item.onset, bounds[i].onset),
      offset: Math.min(item.offset, bounds[i].offset),
    });
  return parts;
}

/** Narrows what was listened to, which without `annotated` is everything, to `bounds`. */
export function narrow(annotated: AnnotatedSpan[] | undefined, bounds: readonly Span[]): AnnotatedSpan[] {
  return (annotated ?? [{ onset: 0, offset: Number.POSITIVE_INFINITY }]).flatMap((span) => within(span, bounds));
}

/** Gives the stretches that were listened to for a class. */
export function listenedFor(annotated: AnnotatedSpan[]): (label: string) => Span[] {
  const known = new Map<string, Span[]>();
  return (label) => {
    return remember(known, label, () => union(annotated.filter(({ labels }) => labels?.includes(label) ?? true)));
  };
}
