/** Events as text for other programs. `readStrongTable` reads each form back. */
import { UserError } from '../errors.ts';
import type { SoundEvent } from '../events.ts';
import { guard } from './cells.ts';

export type EventFormat = 'dcase' | 'audacity' | 'raven';

export interface ClipEvents {
  name: string;
  events: readonly SoundEvent[];
  /** Raven lays several recordings end to end, and needs their lengths for that. */
  durationSeconds?: number;
  /** The top of Raven's boxes; 8,000 by default. */
  maxHertz?: number;
}

const quote = (text: string) => (/^"|[\t\n\r]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
const cell = (text: string) => quote(guard(text));
/** To the microsecond, with at least the three decimals of DCASE's tables. */
const seconds = (time: number) => time.toFixed(6).replace(/0{1,3}$/, '');
const confidenceOf = ({ confidence }: SoundEvent) => confidence?.toFixed(4) ?? '';

function dcaseRows(clips: readonly ClipEvents[]): string[][] {
  const rows = clips.flatMap(({ name, events }) =>
    events.length === 0
      ? [[cell(name), '', '', '', '']]
      : events.map((event) => [
          cell(name),
          seconds(event.onset),
          seconds(event.offset),
          cell(event.label),
          confidenceOf(event),
        ]),
  );
  const width = rows.some((row) => row[4]) ? 5 : 4;
  return [['filename', 'onset', 'offset', 'event_label', 'confidence'], ...rows].map((row) => row.slice(0, width));
}

function audacityRows(clips: readonly ClipEvents[]): string[][] {
  if (clips.length > 1) throw new UserError('An Audacity label file describes one recording. Write one file for each.');
  return (clips[0]?.events ?? []).map(({ onset, offset, label, confidence }) => [
    onset.toFixed(6),
    offset.toFixed(6),
    cell(confidence === undefined ? label : `${label} (${confidence.toFixed(3)})`),
  ]);
}

function ravenRows(clips: readonly ClipEvents[]): string[][] {
  const bounds = ['Begin Time (s)', 'End Time (s)', 'Low Freq (Hz)', 'High Freq (Hz)'];
  const rows = [
    ['Selection', 'View', 'Channel', ...bounds, 'Begin File', 'File Offset (s)', 'Annotation', 'Confidence'],
  ];
  let start = 0;
  for (const { name, events, durationSeconds = 0, maxHertz = 8000 } of clips) {
    for (const event of events) {
      const box = [seconds(start + event.onset), seconds(start + event.offset), '0.0', maxHertz.toFixed(1)];
      const facts = [cell(name), seconds(event.onset), cell(event.label), confidenceOf(event)];
      rows.push([String(rows.length), 'Spectrogram 1', '1', ...box, ...facts]);
    }
    start += durationSeconds;
  }
  return rows;
}

/** A tab-separated file's text. Audacity's holds one clip, and shows each confidence in its label. */
export function formatEvents(clips: readonly ClipEvents[], format: EventFormat): string {
  const rows = { dcase: dcaseRows, audacity: audacityRows, raven: ravenRows }[format](clips);
  return rows.map((row) => `${row.join('\t')}\n`).join('');
}
