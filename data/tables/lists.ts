/** The tables beside strong labels: tags, durations, annotated spans and class names. */
import { AUDIO_EXTENSIONS } from '../audio/index.ts';
import { UserError } from '../errors.ts';
import type { AnnotatedSpan } from '../events.ts';
import { append } from '../maps.ts';
import { columnNamed, isNumber, numberReader, plainName, readName } from './cells.ts';
import { type Recogniser, type Row, readTable } from './rows.ts';
import { STRONG } from './strong.ts';

/** A table of clips, each with one value. */
function pairs(value: 'label' | 'duration', isData: (cells: string[]) => boolean, expected: string, heading?: string) {
  return {
    fromHeader(cells) {
      const named = heading ? cells.findIndex((cell) => plainName(cell) === plainName(heading)) : undefined;
      const layout = { clip: columnNamed(cells, 'clip'), value: named ?? columnNamed(cells, value) };
      return layout.clip >= 0 && layout.value >= 0 ? layout : undefined;
    },
    fromData: (cells) => (isData(cells) ? { clip: 0, value: 1 } : undefined),
    expected,
  } satisfies Recogniser<{ clip: number; value: number }>;
}

/** As part of a regular expression. */
export const AUDIO_ENDING = `\\.(${AUDIO_EXTENSIONS.map((extension) => extension.slice(1)).join('|')})`;
const AUDIO_NAME = new RegExp(`^[^,;|]+${AUDIO_ENDING}$`, 'i');

const weak = (column?: string) =>
  pairs(
    'label',
    (cells) => cells.length > 1 && AUDIO_NAME.test(cells[0]) && !(cells.length > 2 && isNumber(cells[1])),
    `the columns filename and ${column ?? 'event_labels'}`,
    column,
  );
export const WEAK = weak();
export const DURATIONS = pairs(
  'duration',
  (cells) => cells.length === 2 && isNumber(cells[1]),
  'the columns filename and duration (in seconds)',
);

function clipName(file: string, { cells, line }: Row, at: number): string {
  if (!cells[at]) throw new UserError('the file name is missing. Fill it in.', { file, line });
  return readName(cells[at], { file, line });
}

const MOST_PARTS = 10;

/** Splits lists at commas and semicolons, except inside the names of `classes`. */
function listSplitter(classes: Iterable<string>): (list: string) => string[] {
  const split = (list: string) => list.split(/[,;]/).map((part) => part.trim());
  const compound = new Map([...classes].filter((name) => /[,;]/.test(name)).map((name) => [split(name).join(), name]));
  const longest = [...compound.values()].reduce(
    (most, name) => Math.max(most, Math.min(MOST_PARTS, split(name).length)),
    1,
  );
  return (list) => {
    const parts = split(list);
    const names: string[] = [];
    for (let i = 0, count = 1; i < parts.length; i += count) {
      count = Math.min(longest, parts.length - i);
      while (count > 1 && !compound.has(parts.slice(i, i + count).join())) count--;
      names.push(compound.get(parts.slice(i, i + count).join()) ?? parts[i]);
    }
    return names.filter(Boolean);
  };
}

/** Names such as `Gunshot, gunfire`: what follows each comma is in lower case, and is never seen in other company. */
function compoundNames(lists: string[]): string[] {
  const names = new Set(
    [...new Set(lists)].flatMap((list) => list.split(/;|,(?! \p{Ll})/u).map((name) => name.trim())),
  );
  const partsOf = (name: string) => name.toLowerCase().split(', ');
  const uses = new Map<string, number>();
  for (const part of [...names].flatMap(partsOf)) uses.set(part, (uses.get(part) ?? 0) + 1);
  return [...names].filter((name) => /^\p{Lu}/u.test(name) && partsOf(name).every((part) => uses.get(part) === 1));
}

export interface TableTags {
  tags: string[];
  line: number;
}

/** Each clip's classes; several rows of one clip add up. The names in `classes` are never split at a comma. */
export function readWeakTable(
  file: string,
  { classes = [], column }: { classes?: Iterable<string>; column?: string } = {},
): Map<string, TableTags> {
  const table = readTable(file, weak(column));
  if (!table) return new Map();
  const { header, layout, separator } = table;
  const toEnd = !header || layout.value === header.cells.length - 1;
  const lists = table.rows.map(({ cells, line }) => {
    const list = toEnd ? cells.slice(layout.value).join(separator === ' ' ? ' ' : ',') : (cells[layout.value] ?? '');
    return readName(list, { file, line });
  });
  const known = new Set(classes);
  const guessed = compoundNames(lists).filter((name) => !name.split(', ').some((part) => known.has(part)));
  const splitList = listSplitter([...known, ...guessed]);
  const clips = new Map<string, { tags: Set<string>; line: number }>();
  for (const [i, row] of table.rows.entries()) {
    const { line } = row;
    const name = clipName(file, row, layout.clip);
    const clip = clips.get(name) ?? { tags: new Set(), line };
    for (const tag of splitList(lists[i])) clip.tags.add(tag);
    clips.set(name, clip);
  }
  return new Map([...clips].map(([name, { tags, line }]) => [name, { tags: [...tags], line }]));
}

/** Each clip's length in seconds. */
export function readDurations(file: string): Map<string, number> {
  const durations = new Map<string, number>();
  const table = readTable(file, DURATIONS);
  if (!table) return durations;
  const number = numberReader(file);
  for (const row of table.rows) {
    const place = { file, line: row.line };
    const name = clipName(file, row, table.layout.clip);
    if (table.separator !== '\t' && row.cells.length > (table.header?.cells.length ?? 2))
      throw new UserError('the row has more cells than the table has columns. Write durations like 12.5.', place);
    const seconds = number(row.cells[table.layout.value], 'duration', row.line);
    if (seconds <= 0) throw new UserError(`${name} lasts ${seconds} s. A duration must be above zero.`, place);
    const earlier = durations.get(name) ?? seconds;
    if (earlier !== seconds) throw new UserError(`${name} was given ${earlier} s above. Keep one of the rows.`, place);
    durations.set(name, seconds);
  }
  return durations;
}

/** The spans of each clip that were listened to. A row without times is the whole clip, one without classes is for all. */
export function readAnnotated(
  file: string,
  classes: Iterable<string>,
): Map<string, (AnnotatedSpan & { line: number })[]> {
  const clips = new Map<string, (AnnotatedSpan & { line: number })[]>();
  const named = (layout: ReturnType<typeof STRONG.fromData>) =>
    layout && layout.clip >= 0 && layout.offset >= 0 ? layout : undefined;
  const table = readTable(file, {
    fromHeader: (cells) => named(STRONG.fromHeader(cells)),
    fromData: (cells) => named(STRONG.fromData(cells)),
    expected: 'the columns filename, onset and offset, and optionally event_labels',
  });
  if (!table) return clips;
  const { layout: at } = table;
  const number = numberReader(file);
  const splitList = listSplitter(classes);
  for (const row of table.rows) {
    const { cells, line } = row;
    const name = clipName(file, row, at.clip);
    const whole = !cells[at.onset] && !cells[at.offset];
    const onset = whole ? 0 : number(cells[at.onset], 'onset', line);
    const offset = whole ? Number.POSITIVE_INFINITY : number(cells[at.offset], 'offset', line);
    if (onset < 0 || offset <= onset)
      throw new UserError(`the span from ${onset} to ${offset} is empty or reversed. Correct its times.`, {
        file,
        line,
      });
    const toEnd = at.label >= 0 && at.label === (table.header?.cells.length ?? at.label + 1) - 1;
    const list = toEnd ? cells.slice(at.label).join() : (cells[at.label] ?? '');
    const labels = splitList(readName(list, { file, line }));
    append(clips, name, { onset, offset, line, ...(labels.length > 0 && { labels }) });
  }
  return clips;
}

/** Two columns without a header, a code and its class, as in AudioSet's mid_to_display_name.tsv. */
export function readClassNames(file: string): Map<string, string> {
  const table = readTable(file, {
    fromHeader: () => undefined,
    fromData: (cells) => cells.length === 2 || undefined,
    expected: 'two columns: a label as the tables have it, and the class that it stands for',
  });
  return new Map(
    table?.rows.map(({ cells, line }) => {
      if (cells.length !== 2) throw new UserError('expected a label and its class.', { file, line });
      return [readName(cells[0], { file, line }), readName(cells[1], { file, line })];
    }),
  );
}
