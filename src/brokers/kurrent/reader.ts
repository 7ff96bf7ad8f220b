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
import { Log, type Mark } from './log.js';
import { messageOf } from './message.js';
import { comparePositions, formatPosition, ORIGIN, parsePosition } from './position.js';
import { ALL } from './subscriptions.js';

const RESUBSCRIBE_MS = 100;

/** Returns a converter from entries to pages. It drops system (`$`) events unless the query names a stream. */
function pager({ stream, category, meta: wantsMeta }: ReadQuery): (entries: Entry[]) => MessagePage {
  return (entries) => {
    const messages: Message[] = [];
    const meta: Meta[] = [];
    for (const { own, event } of entries) {
      if (!event || (stream === undefined && (event.type.startsWith('$') || event.stream.startsWith('$')))) continue;
      if (category !== undefined && categoryOf(event.stream) !== category) continue;
      messages.push(messageOf(event));
      if (wantsMeta)
        meta.push({ position: formatPosition(own.place), receivedAt: own.createdAt, streamVersion: own.revision });
    }
    const last = formatPosition(entries.at(-1)?.own.place ?? ORIGIN);
    return { messages, last, meta: wantsMeta ? meta : undefined, scoped: true };
  };
}

/** Where a read begins. Without a mark, the read begins at the first entry. */
interface Cursor {
  mark: Mark | undefined;
  /** Whether the entry at the mark is still to be read. */
  includes: boolean;
}

async function cursorAt(log: Log, start: Start, head: Mark | undefined): Promise<Cursor> {
  if (start === 'beginning') return { mark: undefined, includes: false };
  if (start === 'end') return { mark: head, includes: false };
  if ('time' in start) return { mark: await log.lastWhere(({ createdAt }) => createdAt < start.time), includes: false };
  const position = 'at' in start ? start.at : start.after;
  const place = parsePosition(position);
  const mark = await log.markAt(place);
  if (mark && (!head || log.compare(mark, head) > 0))
    throw invalid(`Position ${position} is past the end of the log`, 'Is it from another server?');
  return { mark, includes: 'at' in start && mark !== undefined && comparePositions(mark.place, place) === 0 };
}

export function kurrentReader(connection: Connection, { onConnection }: OpenOptions): MessageReader {
  return {
    head: async () => formatPosition((await new Log(connection, {}).head())?.place ?? ORIGIN),

    async open(asked, limit, signal) {
      const stream = asked.stream ?? (asked.category === undefined ? connection.stream : undefined);
      const query = { ...asked, stream: stream === ALL ? undefined : stream };
      const { follow, until = Number.POSITIVE_INFINITY } = query;
      const log = new Log(connection, query, limit, signal);
      // The log's current end is recorded now, so that resubscribing after an outage misses nothing.
      const head = await log.head();
      const cursor = await cursorAt(log, query.start, head);
      const through = query.through === undefined ? head : await log.markAt(parsePosition(query.through));
      const pageOf = pager(query);
      const isAhead = ({ own }: Entry) => !cursor.mark || log.compare(own, cursor.mark) >= (cursor.includes ? 0 : 1);
      const isDue = ({ own }: Entry) => own.createdAt <= until;

      async function* backward(from: Mark): AsyncGenerator<MessagePage> {
        for await (const entries of log.backward(from)) {
          const ahead = entries.filter(isAhead);
          yield pageOf(ahead.filter(isDue).reverse());
          if (ahead.length < entries.length) return;
        }
      }

      /** Yields pages and moves the cursor. Returns true if it stopped at an entry past the end of the read. */
      async function* advance(batches: AsyncIterable<Entry[]>, last?: Mark): AsyncGenerator<MessagePage, boolean> {
        for await (const entries of batches) {
          const past = entries.findIndex((entry) => !isDue(entry) || (last && log.compare(entry.own, last) > 0));
          const wanted = (past === -1 ? entries : entries.slice(0, past)).filter(isAhead);
          if (wanted.length > 0) {
            Object.assign(cursor, { mark: wanted.at(-1)?.own, includes: false });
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
          if (yield* advance(new Log(connection, query, limit, stop.signal).subscribe(cursor.mark))) return;
          if (!stop.signal.aborted) throw new EvtError('unreachable', `${connection.target} ended the subscription`);
        } finally {
          stop.abort();
        }
        // Events stored just before `until` may not have reached the subscription, so a final read collects them.
        if (!signal.aborted) yield* advance(log.forward(cursor.mark));
      }

      async function* forward(): AsyncGenerator<MessagePage> {
        const isLive = follow && query.through === undefined;
        while (!signal.aborted) {
          try {
            const isBehind = through && (!cursor.mark || cursor.includes || log.compare(cursor.mark, through) < 0);
            if (isBehind) yield* advance(log.forward(cursor.mark), through);
            // Subscribes from the head, so that the server does not scan the history that was just read.
            if (isBehind && Date.now() <= until) Object.assign(cursor, { mark: through, includes: false });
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
