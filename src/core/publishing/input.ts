import type { Broker } from '../broker/broker.js';
import { buildEvent, type Draft } from '../events/build.js';
import { type PreparedEvent, prepareEvent } from '../events/prepare.js';
import { type TraceContext, withTraceContext } from '../events/trace-context.js';
import type { CompactJson } from '../json/compact.js';
import { type Assignment, setValue } from '../json/edit.js';
import { readRecords } from '../json/records.js';
import type { EventCheck } from './publish.js';
import { firstUndeliverable } from './target.js';

export interface EventInput {
  name: string;
  chunks: AsyncIterable<Buffer> | Iterable<Buffer>;
}

/** How input records become events. A record is the event's data if `draft.type` is set, and else the whole event. */
export interface EventTemplate {
  draft: Omit<Draft, 'type'> & { type?: string | undefined };
  assignments: Assignment[];
  /** The trace context for each record that is a whole event and has none. */
  trace?: TraceContext | undefined;
}

export function assignAll(json: string, assignments: readonly Assignment[]): string {
  return assignments.reduce((text, { path, value }) => setValue(text, path, value), json);
}

/** Yields the events of a file or a pipe in batches, each event validated for publishing. */
export async function* readEvents(
  broker: Broker,
  input: EventInput,
  { draft, assignments, trace }: EventTemplate,
  checkEvent: EventCheck,
): AsyncGenerator<PreparedEvent[]> {
  const { type, delayMs, depth } = draft;
  const handling = delayMs || depth ? { delayMs, depth } : undefined;
  const make = (record: CompactJson): PreparedEvent =>
    type === undefined
      ? prepareEvent(withTraceContext(record, trace), handling)
      : buildEvent({ ...draft, type, payload: { json: assignAll(record.bytes.toString(), assignments) } });
  const convert = (record: CompactJson) => {
    const event = make(record);
    checkEvent(event);
    return event;
  };
  let count = 0;
  for await (const events of readRecords({ ...input, arrays: type !== undefined, convert })) {
    const refused = await firstUndeliverable(broker, events);
    if (refused) {
      yield events.slice(0, refused.index);
      throw refused.error.at(`${input.name}, event ${count + refused.index + 1}`);
    }
    count += events.length;
    yield events;
  }
}
