// Reads many streams as one log, in the order of their ids.
import type { Limit } from '../../core/broker/limit.js';
import type { Meta, ReadQuery } from '../../core/broker/log.js';
import type { MessagePage } from '../../core/foreign/port.js';
import type { Message } from '../../core/messages/message.js';
import { PageSize } from '../foreign/page-size.js';
import type { Connection } from './connection.js';
import { bytesOf, type Entry, messageOfEntry, type Stream, streamOf } from './entries.js';
import { compareIds, idBefore, timeOfId } from './ids.js';
import { unlessGone } from './keys.js';
import { positionOf, type ReadProgress } from './positions.js';

/** One stream's share of a read: the entries after one id, through another. */
export class StreamCursor {
  readonly stream: Stream;
  /** Whether the last fetch left entries behind. */
  isBehind = false;
  waiting: StreamEntry[] = [];

  constructor(
    readonly key: string,
    public after: string,
    public through: string,
  ) {
    this.stream = streamOf(key);
  }

  itemsOf(entries: Entry[]): StreamEntry[] {
    return entries.map(([id, fields]) => ({ lane: this, id: id.toString('latin1'), fields }));
  }

  /** A reader that is behind can be overtaken by trimming, and then the entry that it read last is gone too. */
  async gapNotice(redis: Connection): Promise<string | undefined> {
    const { key, after, isBehind } = this;
    const kept = isBehind
      ? await unlessGone(redis.callForBytes<Entry[]>('xrange', key, '-', after, 'COUNT', 1))
      : undefined;
    return kept?.length === 0
      ? `${key} was trimmed faster than it was read: entries after ${after} may be missing.`
      : undefined;
  }
}

export interface StreamEntry {
  lane: StreamCursor;
  id: string;
  fields: Buffer[];
}

export const compareItems = (a: StreamEntry, b: StreamEntry) =>
  compareIds(a.id, b.id) || (a.lane.key < b.lane.key ? -1 : a.lane.key > b.lane.key ? 1 : 0);

function* messagesOf(items: StreamEntry[]): Generator<Message> {
  for (const { lane, id, fields } of items) yield messageOfEntry(lane.stream, id, fields);
}

/** `items` are oldest first. `unsettled` is as for `ReadProgress.positionAfter`. */
export function pageOf(
  items: StreamEntry[],
  reading: ReadContext,
  notices: (string | undefined)[],
  unsettled?: string,
): MessagePage {
  const { query, progress } = reading;
  const positionAt = ({ id, lane }: StreamEntry) =>
    progress?.positionAfter(id, lane.key, unsettled) ?? positionOf(id, lane.key);
  const meta: Meta[] | undefined = query.meta ? [] : undefined;
  for (const item of items) {
    progress?.note(item.lane.key, item.id);
    meta?.push({ position: positionAt(item), receivedAt: timeOfId(item.id) });
  }
  const edge = items.at(query.backward ? 0 : -1);
  return {
    messages: messagesOf(items),
    last: edge ? positionAt(edge) : '0-0',
    meta,
    notice: notices.filter(Boolean).join(' ') || undefined,
  };
}

/** Asks again while the connection is lost, where the reader is patient. */
export type Retry = <Reply>(ask: () => Promise<Reply>) => Promise<Reply>;

export interface ReadContext {
  query: ReadQuery;
  limit: Limit;
  persist: Retry;
  signal: AbortSignal;
  /** A read of one named stream needs none. */
  progress: ReadProgress | undefined;
}

export async function* readHistory(
  redis: Connection,
  lanes: StreamCursor[],
  reading: ReadContext,
): AsyncGenerator<MessagePage> {
  const { query, limit, persist, signal } = reading;
  const { backward } = query;
  const order = backward ? (a: StreamEntry, b: StreamEntry) => compareItems(b, a) : compareItems;
  const size = new PageSize(limit);
  const open = new Set(lanes.filter(({ after, through }) => compareIds(after, through) < 0));
  const fetch = async (lane: StreamCursor) => {
    const count = Math.ceil(size.count / open.size);
    const range = backward ? [lane.through, `(${lane.after}`] : [`(${lane.after}`, lane.through];
    const [notice, entries = []] = await persist(() =>
      Promise.all([
        backward ? undefined : lane.gapNotice(redis),
        unlessGone(redis.callForBytes<Entry[]>(backward ? 'xrevrange' : 'xrange', lane.key, range, 'COUNT', count)),
      ]),
    );
    size.saw(entries.length, bytesOf(entries));
    lane.waiting.push(...lane.itemsOf(entries));
    const edge = entries.at(-1)?.[0].toString();
    if (edge && backward) lane.through = idBefore(edge);
    else if (edge) lane.after = edge;
    lane.isBehind = entries.length === count && compareIds(lane.after, lane.through) < 0;
    if (!lane.isBehind) open.delete(lane);
    return notice;
  };
  const refill = () =>
    Promise.all([...open].filter(({ waiting }) => waiting.length < size.count / open.size).map(fetch));

  for (let fetching = refill(), isLast = false; !isLast && !signal.aborted; ) {
    const notices = await fetching;
    isLast = open.size === 0;
    // Nothing past the end of a lane that has more may go yet, as that lane's next entry could come before it.
    const horizon = [...open].map(({ waiting }) => waiting.at(-1) as StreamEntry).sort(order)[0];
    const items: StreamEntry[] = [];
    for (const lane of lanes) {
      const cut = horizon ? lane.waiting.findLastIndex((item) => order(item, horizon) <= 0) + 1 : lane.waiting.length;
      items.push(...lane.waiting.splice(0, cut));
    }
    if (lanes.length > 1 || backward) items.sort(compareItems);
    // The server fetches the next page while this one is converted and printed.
    fetching = refill();
    fetching.catch(() => undefined);
    await new Promise(setImmediate);
    if (items.length > 0 || notices.some(Boolean)) yield pageOf(items, reading, notices);
  }
}
