import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { standardErrorProgress } from '../../pipeline/cli/progress.ts';

beforeEach(() => {
  vi.useFakeTimers();
  vi.stubEnv('TERM', 'xterm');
});
afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

/** A stream that keeps what a screen would show. It knows the codes to move up and erase, and to switch wrapping. */
function screen(options) {
  return {
    lines: [],
    bytesWritten: 0,
    write(text) {
      this.bytesWritten += text.length;
      const [, up = 0, rest] = /^(?:\r.\[(\d+)A.\[J)?(.*)$/s.exec(text);
      this.lines.length -= Number(up);
      const plain = this.isTTY ? rest.replace(/.\[\?7[lh]/g, '') : text;
      this.lines.push(...plain.split('\n').slice(0, -1));
    },
    ...options,
  };
}

test('a terminal shows a bar for each task, with notes and finished tasks above', () => {
  const stream = screen({ isTTY: true });
  const progress = standardErrorProgress(stream);
  const [extract, train] = [progress.start('extract', 200, 'clips'), progress.start('train', 1000, 'steps')];
  vi.advanceTimersByTime(5000);
  extract.advance(100);
  train.advance(10, 'loss 0.7');
  progress.note('a note');
  const trainBar = '░░░░░░░░░░░░░░░░ 10/1000 steps, 2/s, 08m15s left, loss 0.7';
  expect(stream.lines).toEqual([
    'a note',
    'extract ████████░░░░░░░░ 100/200 clips, 20/s, 5.0s left',
    `train   ${trainBar}`,
  ]);
  extract.finish();
  extract.finish();
  expect(stream.lines).toEqual(['a note', 'extract: 100 clips in 5.0s', `train ${trainBar}`]);
});

test('bars fit the terminal, and a burst of work is drawn once, in its final state', () => {
  const stream = screen({ isTTY: true, columns: 40, rows: 5 });
  const progress = standardErrorProgress(stream);
  const tasks = Array.from({ length: 9 }, (_, i) => progress.start(`t${i}`, 5000, 'clips'));
  const write = vi.spyOn(stream, 'write');
  for (let i = 0; i < 999; i++) tasks[0].advance();
  vi.advanceTimersByTime(1000);
  expect(write).toHaveBeenCalledTimes(1);
  expect(stream.lines).toHaveLength(3);
  expect(stream.lines[0]).toBe('t0 ███░░░░░░░░░░░░░ 999/5000 clips, 99…');
});

test('an error printed under the bars is not erased by the next frame', () => {
  const stream = screen({ isTTY: true });
  const task = standardErrorProgress(stream).start('train', 10, 'steps');
  stream.write('pepe: broken\n');
  task.finish();
  expect(stream.lines).toContain('pepe: broken');
});

test('one of a unit is singular', () => {
  const stream = screen({ isTTY: false });
  for (const unit of ['steps', 's of audio']) {
    const task = standardErrorProgress(stream).start('work', 1, unit);
    task.advance();
    task.finish();
  }
  expect(stream.lines).toEqual(['work: 1 step in 0.0s', 'work: 1 s of audio in 0.0s']);
});

test('a log gets a few plain lines, and none for a task that had nothing to do', () => {
  const stream = screen({ isTTY: false });
  const progress = standardErrorProgress(stream);
  progress.start('nothing', 0, 'clips').finish();
  const task = progress.start('train', 400, 'steps');
  for (let i = 0; i < 400; i++) {
    vi.advanceTimersByTime(100);
    task.advance();
  }
  task.finish();
  expect(stream.lines).toEqual([
    'train: 150/400 steps, 10/s, 25s left',
    'train: 300/400 steps, 10/s, 10s left',
    'train: 400 steps in 40s',
  ]);
});
