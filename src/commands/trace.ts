import { failureRecord, optionalTime } from '../core/dead-letters/json-record.js';
import { RawJson } from '../core/json/values.js';
import { type TraceStep, trace, wholeEventOf } from '../core/reading/trace.js';
import { TRUNCATED, traceLines } from '../views/trace.js';
import type { Context } from './runtime/context.js';
import type { Verb } from './runtime/verb.js';

export function define(program: Verb): void {
  program
    .verb('trace <id>', 'show what led to an event, what followed from it, and what each subscription did')
    .examples('evt trace 0b5c7e1a-4f0e-4a52-9d1c-6a2f3b8e7d90', 'evt trace checkout-4711', 'evt trace dl-17 -o json')
    .run(run);
}

function stepRecord(
  { id, depth, event, position, receivedAt, handled, afterEdit, cycle }: TraceStep,
  json: string | undefined,
): object {
  return {
    id,
    type: event?.type ?? null,
    depth,
    causationId: event?.text('causationid') ?? null,
    missing: json === undefined || undefined,
    cycle,
    afterEdit,
    position,
    receivedAt: optionalTime(receivedAt),
    handled: handled.map(({ failures, dueAt, replayedAt, resolvedAt, ...rest }) => ({
      ...rest,
      failures: failures.map(failureRecord),
      dueAt: optionalTime(dueAt),
      replayedAt: optionalTime(replayedAt),
      resolvedAt: optionalTime(resolvedAt),
    })),
    event: json === undefined ? null : new RawJson(json),
  };
}

async function run(context: Context, id: string): Promise<void> {
  const { io } = context;
  const broker = await context.broker();
  // Pass a signal that never aborts. Ctrl-C then ends the process, and a partial tree is never printed.
  const { signal } = new AbortController();
  const found = await trace(broker, id, signal);
  if (!io.json) return io.writeLines(traceLines(found, context.view));
  for (const step of found.steps) await io.writeRecords([stepRecord(step, await wholeEventOf(broker, step, signal))]);
  if (found.truncated) io.printNote(TRUNCATED);
}
