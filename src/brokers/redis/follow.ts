import { escapeBytes } from '../../core/escaped-bytes.js';
import type { MessagePage } from '../../core/foreign/port.js';
import { sleep, Wakeup } from '../../core/time/waiting.js';
import { connectWithRetry } from '../foreign/connect-retry.js';
import { PageSize } from '../foreign/page-size.js';
import type { OpenOptions } from '../options.js';
import { Connection } from './connection.js';
import { bytesOf, type Entry } from './entries.js';
import { BEFORE_ALL, compareIds, earliest } from './ids.js';
import { findStreams, unlessGone } from './keys.js';
import { compareItems, pageOf, type ReadContext, StreamCursor, type StreamEntry } from './merge-streams.js';
import { boundOf, idOfStart } from './positions.js';

/** The shortest pause between scans for new streams, and the longest that one XREAD blocks. */
const POLL_MS = 300;
/** The pause after a scan for new streams is at least this many times the scan's duration. */
const SCAN_PAUSE_FACTOR = 20;
/** One XREAD cannot block on keys in several slots, so a cluster's streams are polled at this interval. */
const CLUSTER_POLL_MS = 100;

type Reply = [key: Buffer, entries: Entry[]][];

interface Followed {
  cursors: Map<string, StreamCursor>;
  changed: Wakeup;
  newest: string;
  /** The newest id seen before the last scan for streams. Streams not yet found have no entries older than this. */
  searchedThrough: string;
}

/** Scans repeatedly for matching streams, and gives each new stream a cursor at its first entry. */
async function watchKeys(redis: Connection, followed: Followed, { query, retry, signal }: ReadContext): Promise<void> {
  const { cursors } = followed;
  for (let tookMs = 0; ; ) {
    await sleep(Math.max(POLL_MS, tookMs * SCAN_PAUSE_FACTOR), signal);
    if (signal.aborted) return;
    const { newest } = followed;
    const keys = await retry(async () => {
      const started = performance.now();
      const found = new Set(await findStreams(redis, query.patterns, signal));
      tookMs = performance.now() - started;
      return found;
    });
    for (const key of cursors.keys()) if (!keys.has(key)) cursors.delete(key);
    for (const key of keys)
      if (!cursors.has(key))
        cursors.set(key, new StreamCursor(key, idOfStart(query.start, key, BEFORE_ALL), BEFORE_ALL));
    followed.searchedThrough = newest;
    followed.changed.wake();
  }
}

/** Waits for new entries. Returns undefined at once if there is no stream to read, or a key is not a stream. */
async function readNew(
  redis: Connection,
  cursors: StreamCursor[],
  count: number,
  waitMs: number,
): Promise<Reply | null | undefined> {
  const read = (some: StreamCursor[], ...options: (string | number)[]) => {
    const streams = [...some.map(({ key }) => key), ...some.map(({ after }) => after)];
    return unlessGone(redis.callForBytes<Reply | null>('xread', 'COUNT', count, options, 'STREAMS', streams));
  };
  if (cursors.length === 0) return undefined;
  await redis.ready();
  if (!redis.isCluster || cursors.length === 1) return read(cursors, 'BLOCK', waitMs);
  const reply = (await Promise.all(cursors.map((cursor) => read([cursor])))).flatMap((one) => one ?? []);
  if (reply.length === 0) await sleep(Math.min(waitMs, CLUSTER_POLL_MS));
  return reply;
}

/** Yields new entries as they arrive. `newest` is the newest id in the history that has already been read. */
export async function* follow(
  redis: Connection,
  known: StreamCursor[],
  newest: string,
  reading: ReadContext,
  { retriesConnect }: OpenOptions,
): AsyncGenerator<MessagePage> {
  const { query, limit, retry } = reading;
  const cursors = new Map(known.map((cursor) => [cursor.key, cursor]));
  const followed: Followed = { cursors, changed: new Wakeup(), newest, searchedThrough: newest };
  // A blocking read occupies its connection, so XREAD gets a separate connection.
  const blocking = new Connection(redis.address);
  const ended = new AbortController();
  const signal = AbortSignal.any([reading.signal, ended.signal]);
  const size = new PageSize(limit);
  let failure: unknown;
  signal.addEventListener('abort', () => blocking.close());
  const retryQuietly: ReadContext['retry'] = (ask) => connectWithRetry(ask, { retriesConnect, signal });
  watchKeys(redis, followed, { ...reading, signal, retry: retryQuietly }).catch((error: unknown) => {
    failure = error;
    followed.changed.wake();
  });
  try {
    for (let settled = newest; !signal.aborted; ) {
      if (failure) throw failure;
      const isPast = query.until !== undefined && Date.now() > query.until;
      const asked = new Map(cursors);
      const { searchedThrough } = followed;
      const behind = [...asked.values()].filter(({ isBehind }) => isBehind);
      const count = Math.ceil(size.count / Math.max(1, behind.length || asked.size));
      const [reply, ...notices] = await retry(() =>
        Promise.all([
          readNew(blocking, [...asked.values()], count, isPast ? 1 : POLL_MS),
          ...behind.map((cursor) => cursor.gapNotice(redis)),
        ]),
      );
      const items: StreamEntry[] = [];
      for (const cursor of behind) cursor.isBehind = false;
      for (const [key, entries] of reply ?? []) {
        const cursor = asked.get(escapeBytes(key)) as StreamCursor;
        const bound = boundOf(query, cursor.key);
        const read = cursor.itemsOf(entries);
        items.push(...(bound ? read.filter(({ id }) => compareIds(id, bound) <= 0) : read));
        cursor.after = (read.at(-1) as StreamEntry).id;
        cursor.isBehind = entries.length === count;
        if (compareIds(cursor.after, followed.newest) > 0) followed.newest = cursor.after;
        size.saw(entries.length, bytesOf(entries));
      }
      const stillBehind = [...asked.values()].filter(({ isBehind }) => isBehind).map(({ after }) => after);
      const unsettled = earliest([searchedThrough, ...stillBehind]) as string;
      if (items.length > 0) yield pageOf(items.sort(compareItems), reading, notices, earliest([settled, unsettled]));
      else if (isPast) return;
      settled = unsettled;
      if (reply === undefined && !failure) await followed.changed.wait(signal, POLL_MS);
    }
  } finally {
    ended.abort();
  }
}
