import { categoryOf } from '../events/cloud-event.js';
import { compilePatterns, matchesEverything } from '../patterns/match.js';
import { compileFilter, type EventTest } from './filter.js';

/** Which events: those of any of the patterns that also meet everything else given. */
export interface Selection {
  patterns: string[];
  where?: string | undefined;
  source?: string | undefined;
  correlationId?: string | undefined;
  traceId?: string | undefined;
  stream?: string | undefined;
  category?: string | undefined;
}

/** The part of a selection that no index answers. Undefined when there is none. */
export function compileContent({ where, source, correlationId, traceId }: Partial<Selection>): EventTest | undefined {
  return every([
    source !== undefined && ((event) => event.text('source') === source),
    correlationId !== undefined && ((event) => event.text('correlationid') === correlationId),
    traceId !== undefined && ((event) => event.text('traceparent')?.split('-')[1] === traceId),
    where !== undefined && compileFilter(where),
  ]);
}

/** Undefined when every event is selected. */
export function compileSelection(selection: Selection): EventTest | undefined {
  const { patterns, stream, category } = selection;
  const matchesType = compilePatterns(patterns);
  return every([
    !matchesEverything(patterns) && ((event) => matchesType(event.type)),
    stream !== undefined && ((event) => event.text('stream') === stream),
    category !== undefined && ((event) => categoryOf(event.text('stream') ?? '') === category),
    compileContent(selection),
  ]);
}

function every(candidates: (EventTest | false | undefined)[]): EventTest | undefined {
  const tests = candidates.filter((test) => typeof test === 'function');
  return tests.length > 1 ? (event) => tests.every((test) => test(event)) : tests[0];
}

/** Only the selection out of something that includes one. */
export function selectionOf({
  patterns,
  where,
  source,
  correlationId,
  traceId,
  stream,
  category,
}: Selection): Selection {
  return { patterns, where, source, correlationId, traceId, stream, category };
}

/** Equal for selections that are written alike. */
export function selectionKey(selection: Selection): string {
  return JSON.stringify({ ...selectionOf(selection), patterns: selection.patterns.toSorted() });
}
