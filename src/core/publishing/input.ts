import { buildEvent, type Draft } from '../events/build.js';
import { type PreparedEvent, prepareEvent } from '../events/prepare.js';
import type { CompactJson } from '../json/compact.js';
import { type Assignment, setValue } from '../json/edit.js';
import { readRecords } from '../json/records.js';
import type { EventCheck } from './publish.js';

export interface EventInput {
  name: string;
  chunks: AsyncIterable<Buffer> | Iterable<Buffer>;
}

/** How input records become events. A record is the event's data if `draft.type` is set, and else the whole event. */
export interface EventTemplate {
  draft: Omit<Draft, 'type'> & { type?: string | undefined };
  assignments: Assignment[];
}

export function assignAll(json: string, assignments: readonly Assignment[]): string {
  return assignments.reduce((text, { path, value }) => setValue(text, path, value), json);
}

/** Yields the events of a file or a pipe in batches, each event validated for publishing. */
export function readEvents(
  input: EventInput,
  { draft, assignments }: EventTemplate,
  checkEvent: EventCheck,
): AsyncGenerator<PreparedEvent[]> {
  const { type, delayMs, depth } = draft;
  const handling = delayMs || depth ? { delayMs, depth } : undefined;
  const make = (record: CompactJson): PreparedEvent =>
    type === undefined
      ? prepareEvent(record, handling)
      : buildEvent({ ...draft, type, payload: { json: assignAll(record.bytes.toString(), assignments) } });
  const convert = (record: CompactJson) => {
    const event = make(record);
    checkEvent(event);
    return event;
  };
  return readRecords({ ...input, arrays: type !== undefined, convert });
}
