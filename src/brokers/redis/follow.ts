// Follows the streams that match a query, including those that are made later.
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

/** How soon a new stream is noticed, where looking is cheap. */
const LOOK_MS = 300;
/** Looking for new streams takes at most one part in so many of the time. */
const LOOK_SHARE = 20;
/** One XREAD cannot wait on the keys of several slots, so a cluster's streams are asked this often. */
const CLUSTER_POLL_MS = 100;

type Reply = [key: Buffer, entries: Entry[]][];

interface Followed {
  lanes: Map<string, StreamCursor>;
  changed: Wakeup;
  /** The newest id that has been read. */
  newest: string;
  /** A stream that is not among the lanes has no entry from before this id's millisecond. */
  searchedThrough: string;
}

/** Keeps the lanes in step with the streams that exist. A new one is read from its first entry, so nothing is missed. */
async function watchKeys(
  redis: Connection,
  followed: Followed,
  { query, persist, signal }: ReadContext,
): Promise<void> {
  const { lanes } = followed;
  for (let tookMs = 0; ; ) {
    await sleep(Math.max(LOOK_MS, tookMs * LOOK_SHARE), signal);
    if (signal.aborted) return;
    const { newest } = followed;
    const keys = await persist(async () => {
      const started = performance.now();
      const found = new Set(await findStreams(redis, query.patterns, signal));
      tookMs = performance.now() - started;
      return found;
    });
    for (const key of lanes.keys()) if (!keys.has(key)) lanes.delete(key);
    for (const key of keys)
      if (!lanes.has(key)) lanes.set(key, new StreamCursor(key, idOfStart(query.start, key, BEFORE_ALL), BEFORE_ALL));
    followed.searchedThrough = newest;
    followed.changed.wake();
  }
}

/** Gives undefined if it could not wait: there is no stream yet, or one has just become another kind of key. */
async function readNew(
  redis: Connection,
  lanes: StreamCursor[],
  count: number,
  waitMs: number,
): Promise<Reply | null | undefined> {
  const read = (some: StreamCursor[], ...options: (string | number)[]) => {
    const streams = [...some.map(({ key }) => key), ...some.map(({ after }) => after)];
    return unlessGone(redis.callForBytes<Reply | null>('xread', 'COUNT', count, options, 'STREAMS', streams));
  };
  if (lanes.length === 0) return undefined;
  await redis.ready();
  if (!redis.isCluster || lanes.length === 1) return read(lanes, 'BLOCK', waitMs);
  const reply = (await Promise.all(lanes.map((lane) => read([lane])))).flatMap((one) => one ?? []);
  if (reply.length === 0) await sleep(Math.min(waitMs, CLUSTER_POLL_MS));
  return reply;
}

/** `newest` is the newest id that the history before this had. */
export async function* follow(
  redis: Connection,
  known: StreamCursor[],
  newest: string,
  reading: ReadContext,
  { retriesConnect }: OpenOptions,
): AsyncGenerator<MessagePage> {
  const { query, limit, persist } = reading;
  const lanes = new Map(known.map((lane) => [lane.key, lane]));
  const followed: Followed = { lanes, changed: new Wakeup(), newest, searchedThrough: newest };
  // A blocking read takes up its connection.
  const blocking = new Connection(redis.address);
  const ended = new AbortController();
  const signal = AbortSignal.any([reading.signal, ended.signal]);
  const size = new PageSize(limit);
  let failure: unknown;
  signal.addEventListener('abort', () => blocking.close());
  const persistQuietly: ReadContext['persist'] = (ask) => connectWithRetry(ask, { retriesConnect, signal });
  watchKeys(redis, followed, { ...reading, signal, persist: persistQuietly }).catch((error: unknown) => {
    failure = error;
    followed.changed.wake();
  });
  try {
    for (let settled = newest; !signal.aborted; ) {
      if (failure) throw failure;
      const isPast = query.until !== undefined && Date.now() > query.until;
      const asked = new Map(lanes);
      const { searchedThrough } = followed;
      const behind = [...asked.values()].filter(({ isBehind }) => isBehind);
      const count = Math.ceil(size.count / Math.max(1, behind.length || asked.size));
      const [reply, ...notices] = await persist(() =>
        Promise.all([
          readNew(blocking, [...asked.values()], count, isPast ? 1 : LOOK_MS),
          ...behind.map((lane) => lane.gapNotice(redis)),
        ]),
      );
      const items: StreamEntry[] = [];
      for (const lane of behind) lane.isBehind = false;
      for (const [key, entries] of reply ?? []) {
        const lane = asked.get(escapeBytes(key)) as StreamCursor;
        const bound = boundOf(query, lane.key);
        const read = lane.itemsOf(entries);
        items.push(...(bound ? read.filter(({ id }) => compareIds(id, bound) <= 0) : read));
        lane.after = (read.at(-1) as StreamEntry).id;
        lane.isBehind = entries.length === count;
        if (compareIds(lane.after, followed.newest) > 0) followed.newest = lane.after;
        size.saw(entries.length, bytesOf(entries));
      }
      const stillBehind = [...asked.values()].filter(({ isBehind }) => isBehind).map(({ after }) => after);
      const unsettled = earliest([searchedThrough, ...stillBehind]) as string;
      if (items.length > 0) yield pageOf(items.sort(compareItems), reading, notices, earliest([settled, unsettled]));
      else if (isPast) return;
      settled = unsettled;
      if (reply === undefined && !failure) await followed.changed.wait(signal, LOOK_MS);
    }
  } finally {
    ended.abort();
  }
}
