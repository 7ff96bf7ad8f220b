import { invalid } from '../errors.js';
import type { StoredEvent } from '../events/stored-event.js';
import { MAX_FILTER_BYTES } from '../limits.js';
import { compileExpression, type Evaluate } from './compile.js';
import { parseFilter } from './parse.js';
import type { Scope } from './values.js';

export type EventTest = (event: StoredEvent) => boolean;

export function compileEvaluator(source: string): Evaluate {
  if (Buffer.byteLength(source) > MAX_FILTER_BYTES) throw invalid('The filter is over the limit of 64 KiB');
  return compileExpression(parseFilter(source), source);
}

/** Compiles CloudEvents SQL. An event matches when the result is true and nothing raised an error. */
export function compileFilter(source: string): EventTest {
  const evaluate = compileEvaluator(source);
  return ({ bytes, start, message, isUnread }) => {
    const scope: Scope = { bytes, start, message, isUnread, problem: undefined };
    return evaluate(scope) === true && scope.problem === undefined;
  };
}
