/** A text file as rows of cells, whichever separator it uses and whatever stands above its header. */
import { readFileSync, statSync } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { UserError } from '../errors.ts';
import { isNumber, shown, unguard } from './cells.ts';

/** A table of scores has a column for each class, of which there may be 10,000. */
const TABLE_LIMITS = { megabytes: 200, rows: 3_000_000, columns: 10_100 };

/** In order of preference; a space stands for any run of blanks. */
const SEPARATORS = ['\t', ';', ',', '|', ' '];
/** A title and remarks may take this many lines above the table. */
const OPENING_LINES = 30;
/** Room for a header of the most columns, with long names. */
const OPENING_CHARACTERS = 200 * TABLE_LIMITS.columns;

export interface Row {
  line: number;
  /** Trimmed, and without the empty ones at the end. */
  cells: string[];
}

export interface Table<Layout> {
  file: string;
  layout: Layout;
  separator: string;
  header?: Row;
  rows: Row[];
}

/** How a kind of table is told from its first row. Each function gives the columns' layout, or nothing. */
export interface Recogniser<Layout> {
  fromHeader(cells: string[]): Layout | undefined;
  fromData(cells: string[]): Layout | undefined;
  /** Completes "expected …". */
  expected: string;
}

export function readText(file: string): string {
  let bytes: Buffer;
  try {
    if (statSync(file).size > TABLE_LIMITS.megabytes * 1e6)
      throw new UserError(`a table may hold ${TABLE_LIMITS.megabytes} MB at most. Split it in parts.`, { file });
    bytes = readFileSync(file);
  } catch (cause) {
    if (cause instanceof UserError) throw cause;
    const { code } = cause as NodeJS.ErrnoException;
    const fault = { ENOENT: 'no such file', EISDIR: 'this is a folder, not a table' }[code ?? ''];
    throw new UserError(`${fault ?? `cannot be read (${code})`}. Check the path.`, { file }, { cause });
  }
  const text = legacyHookDecode(bytes, 'utf-8').replace(/\r\n?/g, '\n');
  const bad = text.search(/[\0\uFFFD]/);
  if (bad < 0) return text;
  const line = text.slice(0, bad).replace(/[^\n]+/g, '').length + 1;
  throw new UserError('this is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, "CSV UTF-8").', { file, line });
}

function tidy(cells: string[]): string[] {
  for (let i = 0; i < cells.length; i++) cells[i] = unguard(cells[i].trim());
  while (cells.at(-1) === '') cells.pop();
  return cells;
}

function startsCell(line: string, at: number, separator: string): boolean {
  let before = at - 1;
  while (line[before] === ' ' && separator !== ' ') before--;
  return before < 0 || line[before] === separator;
}

/** Whether the line ends inside a quoted cell, given whether it starts inside one. */
function endsQuoted(line: string, separator: string, quoted: boolean): boolean {
  for (let at = line.indexOf('"'); at >= 0; at = line.indexOf('"', at + 1)) {
    if (!quoted) quoted = startsCell(line, at, separator);
    else if (line[at + 1] === '"') at++;
    else quoted = false;
  }
  return quoted;
}

/** `"a ""b"""` gives `a "b"`; quotes that do not enclose a whole cell are part of its text. */
function unquote(cell: string): string {
  const text = cell.trim();
  if (text.length < 2 || text[0] !== '"' || text.at(-1) !== '"') return text;
  const inner = text.slice(1, -1);
  return inner.replaceAll('""', '').includes('"') ? text : inner.replaceAll('""', '"');
}

function splitRecord(record: string, separator: string): string[] {
  if (separator === ' ') record = record.trim().replace(/\s+/g, ' ');
  if (!record.includes('"')) return tidy(record.split(separator, TABLE_LIMITS.columns + 1));
  const cells: string[] = [];
  let open = false;
  for (const part of record.split(separator, 100 * TABLE_LIMITS.columns)) {
    if (open) cells[cells.length - 1] += separator + part;
    else cells.push(part);
    open = endsQuoted(part, separator, open);
  }
  return tidy(cells.map(unquote));
}

function splitRows(file: string, text: string, separator: string, firstLine: number): Row[] {
  const lines = text.split('\n', TABLE_LIMITS.rows + 2);
  if (lines.length > TABLE_LIMITS.rows + 1)
    throw new UserError(`a table may hold ${TABLE_LIMITS.rows} lines at most. Split it in parts.`, { file });
  const rows: Row[] = [];
  for (let i = firstLine - 1; i < lines.length; i++) {
    const line = i + 1;
    let record = lines[i];
    for (let open = endsQuoted(record, separator, false); open; open = endsQuoted(lines[i], separator, true)) {
      if (++i === lines.length)
        throw new UserError('a quotation mark is never closed. Close it or remove it.', { file, line });
      record += `\n${lines[i]}`;
    }
    const cells = splitRecord(record, separator);
    if (cells.length > TABLE_LIMITS.columns)
      throw new UserError(`a table may hold ${TABLE_LIMITS.columns} columns at most. Remove those not needed.`, {
        file,
        line,
      });
    if (cells.length > 0 && !isRemark(cells)) rows.push({ line, cells });
  }
  // A spreadsheet's closing sum is no clip.
  if (
    /^totals?:?$/i.test(rows.at(-1)?.cells[0] ?? '') &&
    rows
      .at(-1)
      ?.cells.slice(1)
      .every((cell) => !cell || isNumber(cell))
  )
    rows.pop();
  return rows;
}

/** `# checked in May` is a remark, and `#1.wav` or `# 1.wav` a name. */
function isRemark(cells: string[]): boolean {
  if (cells.length === 1 && cells[0].startsWith('```')) return true;
  return cells[0][0] === '#' && /^#+(\s|$)/.test(cells[0]) && !/\.\w{3,4}$/.test(cells[0]);
}

/** Every way to read each of the opening lines; `mixed` where it would put a tab inside a cell or take it for a space. */
function* openings(text: string): Generator<Row & { separator: string; mixed: boolean }> {
  for (const [i, record] of text.slice(0, OPENING_CHARACTERS).split('\n', OPENING_LINES).entries()) {
    for (const separator of SEPARATORS) {
      if (!record.includes(separator) || endsQuoted(record.trim(), separator, false)) continue;
      const mixed = separator !== '\t' && record.trim().includes('\t');
      yield { line: i + 1, separator, mixed, cells: splitRecord(record, separator) };
    }
  }
}

/** The header among the opening lines or, failing that, the first row of data. */
export function recognise<Layout>(text: string, recogniser: Omit<Recogniser<Layout>, 'expected'>) {
  for (const isHeader of [true, false]) {
    for (const opening of openings(text)) {
      const { cells } = opening;
      if (cells.length === 0 || (!isHeader && (isRemark(cells) || opening.mixed))) continue;
      const layout = isHeader ? recogniser.fromHeader(cells) : recogniser.fromData(cells);
      if (layout !== undefined) return { ...opening, layout, isHeader };
    }
  }
  return undefined;
}

export function hasNoRows(text: string): boolean {
  return !/[^\s,;|"]/.test(text.replace(/^#+( .*)?$/gm, ''));
}

/** Nothing for a file without rows. */
export function readTable<Layout>(file: string, recogniser: Recogniser<Layout>): Table<Layout> | undefined {
  const text = readText(file);
  const found = recognise(text, recogniser);
  if (!found) {
    if (hasNoRows(text)) return undefined;
    throw new UserError(`expected ${recogniser.expected}.`, { file, line: 1 });
  }
  const { layout, separator, line, cells } = found;
  if (found.isHeader) {
    // Tables that were joined end to end repeat their header.
    const repeats = (row: Row) => row.cells[0] === cells[0] && row.cells.every((cell, i) => cell === cells[i]);
    const rows = splitRows(file, text, separator, line + 1).filter((row) => !repeats(row));
    return { file, layout, separator, header: found, rows };
  }
  // Above the first row of data, only a lone file name means anything; a header that we do not know may hide a unit.
  const rows = splitRows(file, text, separator, 1).filter((row) => {
    if (row.line >= line || (row.cells.length > 1 && row.cells.some(isNumber))) return true;
    if (row.cells.length > 1 && !/\.\w{3,4}$/.test(row.cells[0]))
      throw new UserError(
        `expected ${recogniser.expected}, and found ${row.cells.slice(0, 12).map(shown).join(', ')}.`,
        {
          file,
          line: row.line,
        },
      );
    return /\.\w{3,4}$|\d[\s,;]+\d+[.,]\d/.test(row.cells[0]);
  });
  return { file, layout, separator, rows };
}
