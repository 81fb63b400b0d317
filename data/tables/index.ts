/** Label tables: reading them as people save them, and writing detections. */
export { formatEvents } from './format.ts';
export { tableKind } from './kind.ts';
export { readAnnotated, readClassNames, readDurations, readWeakTable } from './lists.ts';
export { mergeEvents } from './merge.ts';
export { annotatedStem, readStrongTable, type TableEvent } from './strong.ts';
