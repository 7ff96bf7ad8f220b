import type { Meta, ReadQuery, Start } from '../../core/broker/log.js';
import { EvtError, invalid, isKind } from '../../core/errors.js';
import { categoryOf } from '../../core/events/cloud-event.js';
import type { MessagePage, MessageReader } from '../../core/foreign/port.js';
import type { Message } from '../../core/messages/message.js';
import { sleep, unlessAborted } from '../../core/time/waiting.js';
import { connectWithRetry } from '../foreign/connect-retry.js';
import type { OpenOptions } from '../options.js';
import type { Connection } from './connection.js';
import type { Entry } from './grpc-calls.js';
import { Log, type RecordLocation } from './log.js';
import { messageOf } from './message.js';
import { comparePositions, formatPosition, ORIGIN, parsePosition } from './position.js';
import { ALL } from './subscriptions.js';

const RESUBSCRIBE_MS = 100;

/** Returns a converter from entries to pages. It drops system (`$`) events unless the query names a stream. */
function pager({ stream, category, meta: wantsMeta }: ReadQuery): (entries: Entry[]) => MessagePage {
  return (entries) => {
    const messages: Message[] = [];
    const meta: Meta[] = [];
    for (const { record, event } of entries) {
      if (!event || (stream === undefined && (event.type.startsWith('$') || event.stream.startsWith('$')))) continue;
      if (category !== undefined && categoryOf(event.stream) !== category) continue;
      messages.push(messageOf(event));
      if (wantsMeta)
        meta.push({
          position: formatPosition(record.logPosition),
          receivedAt: record.createdAt,
          streamVersion: record.revision,
        });
    }
    const last = formatPosition(entries.at(-1)?.record.logPosition ?? ORIGIN);
    return { messages, last, meta: wantsMeta ? meta : undefined, scoped: true };
  };
}

/** Where a read begins. Without a location, the read begins at the first entry. */
interface Cursor {
  location: RecordLocation | undefined;
  /** Whether the entry at `location` is still to be read. */
  includes: boolean;
}

async function cursorAt(log: Log, start: Start, head: RecordLocation | undefined): Promise<Cursor> {
  if (start === 'beginning') return { location: undefined, includes: false };
  if (start === 'end') return { location: head, includes: false };
  if ('time' in start)
    return { location: await log.lastWhere(({ createdAt }) => createdAt < start.time), includes: false };
  const position = 'at' in start ? start.at : start.after;
  const logPosition = parsePosition(position);
  const location = await log.locationAt(logPosition);
  if (location && (!head || log.compare(location, head) > 0))
    throw invalid(`Position ${position} is past the end of the log`, 'Is it from another server?');
  return {
    location,
    includes: 'at' in start && location !== undefined && comparePositions(location.logPosition, logPosition) === 0,
  };
}

export function kurrentReader(connection: Connection, { onConnection }: OpenOptions): MessageReader {
  return {
    head: async () => formatPosition((await new Log(connection, {}).head())?.logPosition ?? ORIGIN),

    async open(asked, limit, signal) {
      const stream = asked.stream ?? (asked.category === undefined ? connection.stream : undefined);
      const query = { ...asked, stream: stream === ALL ? undefined : stream };
      const { follow, until = Number.POSITIVE_INFINITY } = query;
      const log = new Log(connection, query, limit, signal);
      // The log's current end is recorded now, so that resubscribing after an outage misses nothing.
      const head = await log.head();
      const cursor = await cursorAt(log, query.start, head);
      const through = query.through === undefined ? head : await log.locationAt(parsePosition(query.through));
      const pageOf = pager(query);
      const isAhead = ({ record }: Entry) =>
        !cursor.location || log.compare(record, cursor.location) >= (cursor.includes ? 0 : 1);
      const isDue = ({ record }: Entry) => record.createdAt <= until;

      async function* backward(from: RecordLocation): AsyncGenerator<MessagePage> {
        for await (const entries of log.backward(from)) {
          const ahead = entries.filter(isAhead);
          yield pageOf(ahead.filter(isDue).reverse());
          if (ahead.length < entries.length) return;
        }
      }

      /** Yields pages and moves the cursor. Returns true if it stopped at an entry past the end of the read. */
      async function* advance(
        batches: AsyncIterable<Entry[]>,
        last?: RecordLocation,
      ): AsyncGenerator<MessagePage, boolean> {
        for await (const entries of batches) {
          const past = entries.findIndex((entry) => !isDue(entry) || (last && log.compare(entry.record, last) > 0));
          const wanted = (past === -1 ? entries : entries.slice(0, past)).filter(isAhead);
          if (wanted.length > 0) {
            Object.assign(cursor, { location: wanted.at(-1)?.record, includes: false });
            yield pageOf(wanted);
          }
          if (past !== -1) return true;
        }
        return false;
      }

      async function* live(): AsyncGenerator<MessagePage> {
        const stop = new AbortController();
        void unlessAborted(sleep(until - Date.now(), stop.signal), signal).then(() => stop.abort());
        try {
          if (yield* advance(new Log(connection, query, limit, stop.signal).subscribe(cursor.location))) return;
          if (!stop.signal.aborted) throw new EvtError('unreachable', `${connection.target} ended the subscription`);
        } finally {
          stop.abort();
        }
        // Events stored just before `until` may not have reached the subscription, so a final read collects them.
        if (!signal.aborted) yield* advance(log.forward(cursor.location));
      }

      async function* forward(): AsyncGenerator<MessagePage> {
        const isLive = follow && query.through === undefined;
        while (!signal.aborted) {
          try {
            const isBehind =
              through && (!cursor.location || cursor.includes || log.compare(cursor.location, through) < 0);
            if (isBehind) yield* advance(log.forward(cursor.location), through);
            // Moves the cursor to the end of the history just read, so that the subscription does not scan it again.
            if (isBehind && Date.now() <= until) Object.assign(cursor, { location: through, includes: false });
            if (isLive) yield* live();
            return;
          } catch (error) {
            if (!follow || !isKind(error, 'unreachable')) throw error;
            onConnection?.(false, error.message);
            await sleep(RESUBSCRIBE_MS, signal);
            await unlessAborted(
              connectWithRetry(() => log.head(), { retriesConnect: true, signal }),
              signal,
            );
            if (!signal.aborted) onConnection?.(true);
          }
        }
      }

      return query.backward && through ? backward(through) : forward();
    },
  };
}
