import type { Limit } from '../../core/broker/broker.js';
import type { Page, Reader, ReadQuery } from '../../core/broker/log.js';
import { sleep, Wakeup } from '../../core/time/waiting.js';
import { PageSize } from '../operated/page-size.js';
import { connectPatiently } from '../operated/patience.js';
import type { OpenOptions } from '../options.js';
import { Connection } from './connection.js';
import { bytesOf, type Entry } from './entries.js';
import { BEFORE_ALL, compareIds, idAt, idOfStart, lastIdAt, positionOf, timeOfId } from './ids.js';
import { findStreams, type StreamInfo, streamInfos, typeOfKey, unlessGone } from './keys.js';
import { compareItems, type Item, Lane, type Persist, pageOf, readHistory } from './lanes.js';

/** How soon a new stream is noticed, where looking is cheap. */
const LOOK_MS = 300;
/** Looking for new streams takes at most one part in so many of the time. */
const LOOK_SHARE = 20;

interface Reading {
  query: ReadQuery;
  limit: Limit;
  persist: Persist;
  signal: AbortSignal;
}

const earliest = (ids: (string | undefined)[]) => ids.filter((id) => id !== undefined).sort(compareIds)[0];

/** The last id that the query lets through, if it sets one. */
function boundOf({ through, until }: ReadQuery, key: string): string | undefined {
  return earliest([through && idAt(through, key), until === undefined ? undefined : lastIdAt(until)]);
}

function trimNotice({ start }: ReadQuery, { key, firstId, lastId, hasLost }: StreamInfo): string | undefined {
  if (typeof start === 'string' || 'at' in start || !hasLost) return undefined;
  const isTrimmed = compareIds(idOfStart(start, key, lastId), firstId ?? lastId) < 0;
  return isTrimmed ? `${key} now starts at ${firstId ?? 'its end'}: earlier entries were trimmed.` : undefined;
}

/** Keeps `lanes` in step with the streams that exist. A new one is read from its first entry, so nothing is missed. */
async function watchKeys(
  redis: Connection,
  lanes: Map<string, Lane>,
  changed: Wakeup,
  { query, persist, signal }: Reading,
) {
  for (let tookMs = 0; ; ) {
    await sleep(Math.max(LOOK_MS, tookMs * LOOK_SHARE), signal);
    if (signal.aborted) return;
    const keys = await persist(async () => {
      const started = performance.now();
      const found = new Set(await findStreams(redis, query.patterns, signal));
      tookMs = performance.now() - started;
      return found;
    });
    for (const key of lanes.keys()) if (!keys.has(key)) lanes.delete(key);
    for (const key of keys)
      if (!lanes.has(key)) lanes.set(key, new Lane(key, idOfStart(query.start, key, BEFORE_ALL), BEFORE_ALL));
    changed.wake();
  }
}

async function* follow(redis: Connection, known: Lane[], reading: Reading, options: OpenOptions): AsyncGenerator<Page> {
  const { query, limit, persist } = reading;
  const lanes = new Map(known.map((lane) => [lane.key, lane]));
  // A blocking read takes up its connection.
  const blocking = new Connection(redis.address);
  const ended = new AbortController();
  const signal = AbortSignal.any([reading.signal, ended.signal]);
  const changed = new Wakeup();
  const size = new PageSize(limit);
  let failure: unknown;
  signal.addEventListener('abort', () => blocking.close());
  watchKeys(redis, lanes, changed, {
    ...reading,
    signal,
    persist: (ask) => connectPatiently(ask, { patient: options.patient, signal }),
  }).catch((error: unknown) => {
    failure = error;
    changed.wake();
  });
  try {
    while (!signal.aborted) {
      if (failure) throw failure;
      const isPast = query.until !== undefined && Date.now() > query.until;
      const asked = new Map(lanes);
      const count = Math.ceil(
        size.count / Math.max(1, [...asked.values()].filter(({ isBehind }) => isBehind).length || asked.size),
      );
      const words = [
        'COUNT',
        count,
        'BLOCK',
        isPast ? 1 : LOOK_MS,
        'STREAMS',
        ...asked.keys(),
        ...[...asked.values()].map(({ after }) => after),
      ];
      const [reply, ...notices] = await persist(async () => {
        const gaps = [...asked.values()].filter(({ isBehind }) => isBehind).map((lane) => lane.gapNotice(blocking));
        const read =
          asked.size === 0 ? undefined : unlessGone(blocking.callForBytes<[Buffer, Entry[]][] | null>('xread', words));
        return Promise.all([read, ...gaps]);
      });
      const items: Item[] = [];
      for (const lane of asked.values()) lane.isBehind = false;
      for (const [key, entries] of reply ?? []) {
        const lane = asked.get(key.toString()) as Lane;
        const bound = boundOf(query, lane.key);
        const read = lane.itemsOf(entries);
        items.push(...(bound ? read.filter(({ id }) => compareIds(id, bound) <= 0) : read));
        lane.after = (read.at(-1) as Item).id;
        lane.isBehind = entries.length === count;
        size.saw(entries.length, bytesOf(entries));
      }
      if (items.length > 0) yield pageOf(items.sort(compareItems), query, notices);
      else if (isPast) return;
      // There is no stream yet, or one has just become another kind of key.
      if (reply === undefined && !failure) await changed.wait(signal, LOOK_MS);
    }
  } finally {
    ended.abort();
  }
}

export function redisReader(redis: Connection, options: OpenOptions): Reader {
  const all = async (patterns?: string[]) => streamInfos(redis, await findStreams(redis, patterns));
  return {
    async open(query, limit, signal) {
      // A bad position is refused even when no stream matches.
      idOfStart(query.start, '', BEFORE_ALL);
      const streams = await all(query.patterns);
      const lanes = streams.map(
        ({ key, lastId }) =>
          new Lane(key, idOfStart(query.start, key, lastId), earliest([lastId, boundOf(query, key)]) as string),
      );
      const reading: Reading = {
        query,
        limit,
        signal,
        persist: (ask) => connectPatiently(ask, { ...options, signal }),
      };
      const matched = redis.address.stream === undefined && query.stream === undefined && query.category === undefined;
      const notices = streams.map((info) => trimNotice(query, info));
      return (async function* () {
        try {
          if (notices.some(Boolean)) yield pageOf([], query, notices);
          for await (const page of readHistory(redis, lanes, query, reading)) yield { ...page, matched };
          if (query.follow && !query.backward)
            for await (const page of follow(redis, lanes, reading, options)) yield { ...page, matched };
        } catch (error) {
          if (!signal.aborted) throw error;
        }
      })();
    },
    async head() {
      const newest = (await all()).sort((a, b) => compareIds(a.lastId, b.lastId)).at(-1);
      return newest ? positionOf(newest.lastId, newest.key) : BEFORE_ALL;
    },
    types: async () =>
      (await all()).map(({ key, length, lastId }) => ({
        type: typeOfKey(key),
        count: length,
        perSecond: null,
        lastAt: length === 0 ? null : timeOfId(lastId),
      })),
  };
}
