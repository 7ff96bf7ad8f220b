import type { AppendResult, ExpectedVersion } from '../../../core/broker/log.js';
import { EvtError } from '../../../core/errors.js';
import type { PreparedEvent } from '../../../core/events/prepare.js';
import { checkVersion, streamOf } from '../../../core/streams/versions.js';
import type { Message, Outgoing } from '../wire/message.js';
import { scan } from '../wire/scanner.js';
import { type Ack, isConflict } from '../wire/stream.js';
import { LOG_BELL } from './bells.js';
import { besideOf, hasId, headersOf } from './entries.js';
import { type Store, streamSubject, subjectOf } from './layout.js';
import { ifLast } from './swap.js';

export const NO_ATOMIC_APPEND =
  'JetStream stores one message at a time, so an append with an expected version takes one event.';

export async function append(
  store: Store,
  events: PreparedEvent[],
  expected: ExpectedVersion | undefined,
): Promise<AppendResult[]> {
  if (expected !== undefined && streamOf(events) && events.length > 1) {
    throw new EvtError('unsupported', `Cannot append ${events.length} events all or nothing on NATS JetStream`, {
      hint: `Nothing was stored. ${NO_ATOMIC_APPEND}`,
    });
  }
  let results: AppendResult[] = [];
  for (const run of runsOf(events)) results = results.concat(await appendRun(store, run, expected));
  store.link.tell(LOG_BELL);
  return results;
}

/** An event in a stream names the message before it, so it cannot be sent until that one is stored. */
function* runsOf(events: PreparedEvent[]): Generator<PreparedEvent[]> {
  const streams = new Set<string>();
  let start = 0;
  for (const [index, { stream }] of events.entries()) {
    if (stream === undefined) continue;
    if (streams.has(stream)) {
      yield events.slice(start, index);
      start = index;
      streams.clear();
    }
    streams.add(stream);
  }
  yield events.slice(start);
}

export function versionOf(last: Message | undefined): number | undefined {
  return last && besideOf(last).version;
}

async function appendRun(
  store: Store,
  events: PreparedEvent[],
  expected: ExpectedVersion | undefined,
): Promise<AppendResult[]> {
  const streams = events.flatMap(({ stream }) => stream ?? []);
  const found = await store.log.getAll(streams.map((stream) => ({ last_by_subj: streamSubject(stream) })));
  const lastOf = new Map(streams.map((stream, index) => [stream, found[index]]));
  if (expected !== undefined) {
    try {
      checkVersion(streamOf(events), expected, versionOf(found[0]));
    } catch (conflict) {
      // A retry of an append that did go in must succeed, though the stream has moved on.
      const original = await findInStream(store, events[0] as PreparedEvent, found[0]);
      if (!original) throw conflict;
      return [duplicateOf(original)];
    }
  }
  const versionFor = (stream: string) => (versionOf(lastOf.get(stream)) ?? -1) + 1;
  const subjects = new Map<string, string[]>();
  const acks = await store.log.publish(
    events.map((event): Outgoing => {
      const { stream, bytes: body } = event;
      if (stream === undefined) return { subject: cachedSubject(subjects, event), headers: headersOf(event), body };
      const headers = headersOf(event, versionFor(stream)) + ifLast(lastOf.get(stream)?.seq ?? 0);
      return { subject: streamSubject(stream), headers, body };
    }),
  );
  const results = acks.map(resultOf);
  if (streams.length === 0) return results;
  for (const [index, event] of events.entries()) {
    const ack = acks[index] as Ack;
    if (event.stream === undefined) continue;
    const result = results[index] as AppendResult;
    if (isConflict(ack)) results[index] = await afterConflict(store, event, expected, ack);
    else result.streamVersion = ack.duplicate ? versionOf(await store.log.get(ack.seq)) : versionFor(event.stream);
  }
  return results;
}

/** A message that was sent twice may be its own duplicate, so it counts as stored by this append. */
function resultOf({ seq, duplicate = false, resent = false }: Ack): AppendResult {
  return { position: String(seq), duplicate: duplicate && !resent };
}

async function afterConflict(
  store: Store,
  event: PreparedEvent,
  expected: ExpectedVersion | undefined,
  { resent }: Ack,
): Promise<AppendResult> {
  const result = (await appendRun(store, [event], expected))[0] as AppendResult;
  return resent ? { ...result, duplicate: false } : result;
}

function cachedSubject(subjects: Map<string, string[]>, event: PreparedEvent): string {
  if (event.target !== undefined) return subjectOf(event);
  let byLevel = subjects.get(event.type);
  if (!byLevel) {
    byLevel = [];
    subjects.set(event.type, byLevel);
  }
  byLevel[event.level] ??= subjectOf(event);
  return byLevel[event.level] as string;
}

async function findInStream(
  store: Store,
  event: PreparedEvent,
  last: Message | undefined,
): Promise<Message | undefined> {
  if (!last || hasId(last, event)) return last;
  for await (const messages of scan(
    store.log,
    { after: 0, through: last.seq },
    { filter: last.subject, headersOnly: true },
  )) {
    const original = messages.find((message) => hasId(message, event));
    if (original) return original;
  }
  return undefined;
}

function duplicateOf(original: Message): AppendResult {
  return { position: String(original.seq), duplicate: true, streamVersion: versionOf(original) };
}
