/** Events with times: DCASE, AudioSet Strong, Raven, Audacity and headerless tables, of labels or detections. */
import { basename } from 'node:path';
import { UserError } from '../errors.ts';
import type { SoundEvent } from '../events.ts';
import { remember } from '../maps.ts';
import {
  type Column,
  columnNamed,
  columnsNamed,
  isBlank,
  isNumber,
  numberReader,
  parseNumber,
  plainName,
  readName,
  shown,
} from './cells.ts';
import { type Recogniser, type Row, readTable, type Table } from './rows.ts';

export interface TableEvent extends SoundEvent {
  line: number;
  lowHertz?: number;
  highHertz?: number;
}

export interface StrongOptions {
  /** The heading of the column that holds the classes, where it is not the likeliest one. */
  column?: string;
  /** Keeps events that name no class, with an empty label; otherwise they are faults. */
  keepUnnamed?: boolean;
  /** Receives each faulty row's error, and the row is skipped. By default the first one is thrown. */
  onFault?: (fault: UserError) => void;
}

/** Each column's position, or -1. */
type Layout = Record<Column, number>;

const NO_COLUMNS: Layout = {
  clip: -1,
  onset: -1,
  offset: -1,
  duration: -1,
  label: -1,
  confidence: -1,
  lowHertz: -1,
  highHertz: -1,
  selection: -1,
  view: -1,
  fileOffset: -1,
};

export const STRONG: Recogniser<Layout> = {
  fromHeader(cells) {
    if (columnNamed(cells, 'onset') < 0) return undefined;
    const layout = { ...NO_COLUMNS };
    for (const column of Object.keys(layout) as Column[]) layout[column] = columnNamed(cells, column);
    return layout.offset >= 0 || layout.duration >= 0 ? layout : undefined;
  },
  /** [clip, [scene,]] onset, offset, label, where a clip or a label may itself be a number. */
  fromData(cells) {
    const first = cells.findIndex((cell, i) => isNumber(cell) && isNumber(cells[i + 1]));
    if (first < 0 || first > 2) return undefined;
    // Prose may hold two whole numbers in a row.
    if (first > 0 && !/[\d._/]/.test(cells[0]) && !/[.,:]/.test(cells[first] + cells[first + 1])) return undefined;
    let end = first + 2;
    while (isNumber(cells[end])) end++;
    const numberedClip = first === 0 && (end === 4 ? cells.length === 4 : end === 3 && cells.length > 3);
    if (end - first > 3 && !numberedClip) return undefined;
    const onset = numberedClip ? 1 : first;
    const labelFirst = onset > 0 && cells.length === onset + 2 && !/\.\w{3,4}$/.test(cells[onset - 1]);
    const label = labelFirst ? onset - 1 : onset + 2;
    return { ...NO_COLUMNS, clip: onset > 0 && label > 0 ? 0 : -1, onset, offset: onset + 1, label };
  },
  expected: 'the columns filename, onset, offset and event_label (times in seconds), or an Audacity or Raven file',
};

/** The recording that an annotation file is named after: `a.Table.1.selections.txt` and `a.txt` both give `a`. */
export function annotatedStem(file: string): string {
  return basename(file).replace(/(\.Table\.\d+)?(\.selections)?\.[^.]+$/i, '');
}

/** A spreadsheet may hold several likely columns, some of them never filled in. */
function labelColumn({ file, header, rows, layout }: Table<Layout>, { column, keepUnnamed }: StrongOptions): number {
  if (!header) return layout.label;
  const place = { file, line: header.line };
  if (column !== undefined) {
    const chosen = header.cells.findIndex((cell) => plainName(cell) === plainName(column));
    if (chosen >= 0 || rows.length === 0) return chosen;
    throw new UserError(`no column is called ${shown(column)}. There are: ${header.cells.join(', ')}.`, place);
  }
  const filled = (i: number) => rows.some(({ cells }) => cells[i]);
  const likely = columnsNamed(header.cells, 'label').slice(0, 10);
  const taken = new Set(Object.values(layout));
  const sample = rows.slice(0, 10_000);
  const hasText = (i: number) => sample.some(({ cells }) => cells[i] && !isNumber(cells[i]));
  const others = header.cells.flatMap((cell, i) =>
    !taken.has(i) && !/file|path|date|time|note|comment/i.test(cell) && likely.length === 0 && hasText(i) ? [i] : [],
  );
  const spare = others.length === 1 ? others[0] : undefined;
  const found = likely.find(filled) ?? likely[0] ?? spare;
  if (found !== undefined) return found;
  if (others.length === 0 && (keepUnnamed || rows.length === 0 || layout.selection >= 0)) return -1;
  throw new UserError(
    `which column holds the classes? Call it event_label. There are: ${header.cells.join(', ')}.`,
    place,
  );
}

/** Two times and a label in what should be a lone file name. */
const JOINED_ROW = /[\s,;][\d.]{1,30}[\s,;]{1,30}[\d.]{1,30}[\s,;](?!.{0,200}\.[a-z]\w{2,3}$)/i;

/** How the Audacity writer shows a confidence. */
const SHOWN_CONFIDENCE = / \(([01]\.\d{3})\)$/;

/**
 * Each clip's events, in the file's order; a clip listed without events has an empty list. A file that names no
 * clips, such as Audacity's, gives one clip named by `annotatedStem`. Events of no length are kept.
 */
export function readStrongTable(file: string, options: StrongOptions = {}): Map<string, TableEvent[]> {
  const clips = new Map<string, TableEvent[]>();
  const table = readTable(file, STRONG);
  const stem = annotatedStem(file).normalize('NFC');
  if (!table || table.layout.clip < 0) clips.set(stem, []);
  if (!table) return clips;

  const { header, separator, layout: at } = table;
  const labelAt = labelColumn(table, options);
  const number = numberReader(file);
  const selections = new Set<string>();
  let latest: TableEvent | undefined;

  function eventsOf({ cells, line }: Row): TableEvent[] {
    if (at.clip >= 0 && !cells[at.clip]) throw new UserError('the file name is missing. Fill it in.', { file, line });
    const name = at.clip < 0 ? stem : readName(cells[at.clip], { file, line });
    return remember(clips, name, () => []);
  }

  function readRow(row: Row): void {
    const { cells, line } = row;
    const fault = (message: string) => new UserError(message, { file, line });
    if (!header && cells[0] === '\\') {
      // Audacity's frequency bounds follow their label; -1 means none.
      const [low, high] = [parseNumber(cells[1] ?? ''), parseNumber(cells[2] ?? '')];
      if (latest && low >= 0) latest.lowHertz = low;
      if (latest && high >= 0) latest.highHertz = high;
      return;
    }
    // Labels typed between spaces or commas may hold that separator themselves.
    const toEnd = !header
      ? separator === ' ' || separator === ','
      : separator === ' ' && labelAt === header.cells.length - 1;
    if (header && !toEnd && cells.length > header.cells.length && separator !== '\t')
      throw fault(
        `the row has more cells than the header. Put quotation marks around a cell that holds "${separator}".`,
      );
    if (!header && separator === ',' && cells.length > labelAt + 1 && labelAt > at.onset)
      throw fault('the row has cells after its label. Add a header, or put quotation marks around the label.');
    let label = (toEnd && labelAt > at.onset ? cells.slice(labelAt).join(separator) : cells[labelAt]) ?? '';
    const endAt = at.offset >= 0 ? at.offset : at.duration;
    if (at.clip >= 0 && isBlank(cells[at.onset]) && isBlank(cells[endAt]) && isBlank(label)) {
      if (cells.length === 1 && JOINED_ROW.test(cells[0]))
        throw fault('this row does not use the same separator as the others. Retype its gaps.');
      eventsOf(row);
      return;
    }
    // Raven lists a selection once for each view.
    if (at.selection >= 0 && at.view >= 0) {
      const key = [at.selection, at.clip, at.onset, endAt, labelAt].map((i) => cells[i]).join('\t');
      if (selections.has(key)) return;
      selections.add(key);
    }
    const events = eventsOf(row);
    let onset = number(cells[at.onset], 'onset', line);
    let offset = at.offset >= 0 ? number(cells[endAt], 'offset', line) : onset + number(cells[endAt], 'duration', line);
    if (offset < onset) throw fault(`the event ends (${offset}) before it starts (${onset}). Correct its times.`);
    if (at.fileOffset >= 0 && at.clip >= 0) {
      // Over a sequence of files, Raven counts from the start of the first.
      const inFile = number(cells[at.fileOffset], 'file offset', line);
      if (inFile !== onset) [onset, offset] = [inFile, Math.round((inFile + offset - onset) * 1e9) / 1e9];
    }
    if (onset < 0) throw fault(`the event starts before its recording, at ${onset}. Correct its onset.`);
    const shownConfidence = header ? null : SHOWN_CONFIDENCE.exec(label);
    if (shownConfidence) label = label.slice(0, shownConfidence.index);
    if (!label && !options.keepUnnamed) throw fault('the event has no class. Name it, or remove the row.');

    latest = { onset, offset, label: readName(label, { file, line }), line };
    if (shownConfidence) latest.confidence = Number(shownConfidence[1]);
    if (at.confidence >= 0 && !isBlank(cells[at.confidence]))
      latest.confidence = number(cells[at.confidence], 'confidence', line);
    if (at.lowHertz >= 0 && isNumber(cells[at.lowHertz])) latest.lowHertz = parseNumber(cells[at.lowHertz]);
    if (at.highHertz >= 0 && isNumber(cells[at.highHertz])) latest.highHertz = parseNumber(cells[at.highHertz]);
    events.push(latest);
  }

  for (const row of table.rows) {
    try {
      readRow(row);
    } catch (error) {
      if (!(error instanceof UserError && options.onFault)) throw error;
      latest = undefined;
      options.onFault(error);
    }
  }
  return clips;
}
