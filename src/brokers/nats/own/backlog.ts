import { compileContent } from '../../../core/filters/selection.js';
import type { Range } from '../../../core/subscriptions/place.js';
import type { Message } from '../wire/message.js';
import { scan } from '../wire/scanner.js';
import type { Stream } from '../wire/stream.js';
import { coveringFilter, subjectsOverlap } from '../wire/subjects.js';
import { storedEvent } from './entries.js';
import { EVERY_TYPE, hasKeyed, keyedFilter, typedFilters } from './filters.js';
import { KEYED } from './layout.js';
import type { Stretch } from './routing.js';

/** At most this many events are read to count a backlog. Beyond it, what subjects cannot tell is an upper bound. */
const MOST_READ = { count: 5000, bytes: 16 * 1024 * 1024 };
/** Fewer events than this are read rather than counted by the server. */
const FEW = 500;
const MOST_FILTERS = 8;

export interface Backlog {
  count: number;
  exact: boolean;
  /** No event before this one is among them. */
  first?: Pick<Message, 'seq' | 'time'> | undefined;
}

export async function measure(log: Stream, stretches: Stretch[], head: number): Promise<Backlog> {
  const total: Backlog = { count: 0, exact: true };
  for (const stretch of stretches) {
    for (const part of await measureStretch(log, stretch, head)) {
      total.count += part.count;
      total.exact &&= part.exact;
      if (part.first && part.first.seq < (total.first?.seq ?? Number.POSITIVE_INFINITY)) total.first = part.first;
    }
  }
  return total;
}

async function measureStretch(log: Stream, stretch: Stretch, head: number): Promise<Backlog[]> {
  const { after, through, selection, levels } = stretch;
  if (through - after <= FEW) return [await readAndCount(log, stretch, undefined, through - after)];
  const keyed = keyedFilter(selection);
  let parts = keyed === undefined ? typedFilters(selection.patterns, levels) : [{ filter: keyed, exact: false }];
  const isTangled =
    parts.length > MOST_FILTERS ||
    parts.some((a, index) => parts.slice(0, index).some((b) => subjectsOverlap(a.filter, b.filter)));
  if (isTangled) parts = [{ filter: coveringFilter(parts.map(({ filter }) => filter)), exact: false }];
  const isMixed = keyed === undefined && (await holdsKeyed(log, stretch));
  if (isMixed) parts.push({ filter: `${KEYED}.>`, exact: false });
  const readsContent = compileContent(selection) !== undefined;
  const range: Range | Pick<Range, 'after'> = through < head ? stretch : { after };
  return Promise.all(
    parts.map(async (part): Promise<Backlog> => {
      // The server tries a wildcard on each subject of each block, and counts without one at once.
      const filter = part.filter === EVERY_TYPE && !isMixed ? undefined : part.filter;
      const first = await log.next(after, filter);
      const count = first ? await log.count(filter, { ...range, after: first.seq - 1 }) : 0;
      const isExact = count === 0 || (part.exact && !readsContent);
      if (!isExact && count <= MOST_READ.count) return readAndCount(log, stretch, filter, count);
      return { count, exact: isExact, first: count === 0 ? undefined : first };
    }),
  );
}

const withoutKeyed = new WeakMap<Stream, Range>();

/** Finding none takes the server a pass over the whole range, so the next count starts where that ended. */
async function holdsKeyed(log: Stream, { after, through }: Range): Promise<boolean> {
  const last = withoutKeyed.get(log);
  const known = last && last.after <= after && after <= last.through ? last : { after, through: after };
  if (through <= known.through) return false;
  if (await hasKeyed(log, { after: known.through, through })) return true;
  withoutKeyed.set(log, { after: known.after, through });
  return false;
}

/** `most` is how many messages the filter lets through at most. */
async function readAndCount(log: Stream, stretch: Stretch, filter: string | undefined, most: number): Promise<Backlog> {
  const backlog: Backlog = { count: 0, exact: true };
  let [read, bytes] = [0, 0];
  for await (const messages of scan(log, stretch, { filter })) {
    if (bytes > MOST_READ.bytes)
      return { count: backlog.count + most - read, exact: false, first: backlog.first ?? messages[0] };
    for (const message of messages) {
      read++;
      bytes += message.size;
      if (!stretch.includes(storedEvent(message))) continue;
      backlog.count++;
      backlog.first ??= message;
    }
  }
  return backlog;
}
