import { UserError } from '../errors.ts';
import { AUDIO_ENDING, DURATIONS, WEAK } from './lists.ts';
import { hasNoRows, readText, recognise } from './rows.ts';
import { STRONG } from './strong.ts';

const NAME_ALONE = new RegExp(`^[^\\t,;]+${AUDIO_ENDING}"?[\\t,;]*$`, 'i');

/** One column of audio files, with or without a heading, like DESED's unlabel_in_domain.tsv. */
function holdsOnlyNames(text: string): boolean {
  const lines = text
    .split('\n', 30)
    .map((line) => line.trim())
    .filter(Boolean);
  return lines.length > 0 && lines.slice(lines.length > 1 ? 1 : 0).every((line) => NAME_ALONE.test(line));
}

/** What a file holds, judged by its opening lines; nothing if it is no table of ours. */
export function tableKind(file: string): 'strong' | 'weak' | 'durations' | 'names' | 'empty' | undefined {
  const kindOf = (method: 'fromHeader' | 'fromData') => (cells: string[]) => {
    if (STRONG[method](cells)) return 'strong';
    if (method === 'fromData' && DURATIONS.fromData(cells)) return 'durations';
    if (WEAK[method](cells)) return 'weak';
    return DURATIONS[method](cells) && 'durations';
  };
  try {
    const text = readText(file);
    const kind = recognise(text, { fromHeader: kindOf('fromHeader'), fromData: kindOf('fromData') })?.layout;
    return kind ?? (hasNoRows(text) ? 'empty' : holdsOnlyNames(text) ? 'names' : undefined);
  } catch (error) {
    if (error instanceof UserError) return undefined;
    throw error;
  }
}
