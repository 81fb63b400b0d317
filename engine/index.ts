/** Compiles functions written in TensorFlow.js operations, and runs them on a device. */
export { compile, loadGraph } from './compile.ts';
export { constant } from './eager.ts';
export { gradients, withoutGradient } from './gradients.ts';
export { compileInPlace, MAX_IN_PLACE_VALUES } from './in-place.ts';
export { memoryOptions, release } from './memory.ts';
export type * from './program.ts';
export { recorder } from './recorder.ts';
export { scan } from './scan.ts';
export { trace } from './trace.ts';
