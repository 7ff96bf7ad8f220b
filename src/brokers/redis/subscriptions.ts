import type { Start } from '../../core/broker/log.js';
import type { SubscriptionInfo, Subscriptions } from '../../core/broker/subscriptions.js';
import { noSubscription } from '../../core/subscriptions/find.js';
import type { Connection } from './connection.js';
import type { Entry } from './entries.js';
import { consumersOf, findGroups, type Group, pendingPages, requireGroup } from './groups.js';
import { compareIds, idOfStart, timeOfId } from './ids.js';
import { countBetween, type StreamInfo, streamInfo, typeOfKey } from './keys.js';

/** Redis never forgets a consumer, so one counts as a worker only if it has been heard from this lately. */
const ALIVE_MS = 60_000;
/** Past this many pending entries, the dead among them are not counted. */
const MOST_SORTED = 100_000;

/** Redis's own figure is used only where no removed entry can have spoilt it. */
async function lagOf(redis: Connection, stream: StreamInfo, { lag, deliveredId }: Group) {
  const { firstId, deletedId, length } = stream;
  const isBehindRemovals = [firstId, deletedId].some((id) => id === undefined || compareIds(deliveredId, id) < 0);
  if (lag !== null && lag >= 0 && lag <= length && !isBehindRemovals) return { count: lag, exact: true };
  return countBetween(redis, stream, deliveredId);
}

async function sortPending(
  redis: Connection,
  group: Group,
): Promise<{ dead: number | null; oldestLive?: string | undefined }> {
  if (group.pending > MOST_SORTED) return { dead: null };
  let dead = 0;
  let oldestLive: string | undefined;
  for await (const page of group.pending === 0 ? [] : pendingPages(redis, group))
    for (const [id, , , deliveries] of page) {
      if (deliveries >= redis.address.deadAfter) dead++;
      else oldestLive ??= id;
    }
  return { dead: Math.min(dead, group.pending), oldestLive };
}

async function infoOf(redis: Connection, group: Group): Promise<SubscriptionInfo[]> {
  const { name, key, deliveredId, read } = group;
  const [stream, { dead, oldestLive }, consumers] = await Promise.all([
    streamInfo(redis, key),
    sortPending(redis, group),
    consumersOf(redis, group),
  ]);
  if (!stream) return [];
  const lag = await lagOf(redis, stream, group);
  const [next] =
    oldestLive || lag.count === 0
      ? []
      : await redis.callForBytes<Entry[]>('xrange', key, `(${deliveredId}`, '+', 'COUNT', 1);
  const oldest = oldestLive ?? next?.[0].toString();
  const alive = consumers.filter(({ idle }) => idle < ALIVE_MS).length;
  const unfinished = group.pending - (dead ?? 0);
  return [
    {
      name,
      patterns: [typeOfKey(key)],
      pending: lag.count + unfinished,
      pendingExact: lag.exact && dead !== null,
      inFlight: dead === null ? null : unfinished,
      dead,
      expired: 0,
      handled: read === null ? null : Math.max(0, read - group.pending),
      oldestPendingAt: oldest === undefined ? null : timeOfId(oldest),
      // A consumer that waits in a long blocking read looks as idle as one that is gone.
      workers: alive === 0 && consumers.length > 0 ? null : alive,
      details: { 'Last delivered': deliveredId, Unacknowledged: group.pending, 'Known consumers': consumers.length },
    },
  ];
}

async function seekTarget(redis: Connection, name: string, to: Start) {
  const group = await requireGroup(redis, name);
  const stream = await streamInfo(redis, group.key);
  if (!stream) throw noSubscription(name);
  const wanted = idOfStart(to, group.key, stream.lastId);
  // Set past the end, a group would skip entries that are yet to be written.
  return { group, stream, id: compareIds(wanted, stream.lastId) > 0 ? stream.lastId : wanted };
}

export function redisSubscriptions(redis: Connection): Subscriptions {
  return {
    list: async (name) =>
      (await Promise.all((await findGroups(redis, name)).map((group) => infoOf(redis, group)))).flat(),
    async previewSeek(name, to) {
      const { group, stream, id } = await seekTarget(redis, name, to);
      const skipped = await countBetween(redis, stream, group.deliveredId, id);
      const replayed = await countBetween(redis, stream, id, group.deliveredId);
      return {
        to: { after: id },
        skipped: skipped.count,
        replayed: replayed.count,
        exact: skipped.exact && replayed.exact,
      };
    },
    async seek(name, to) {
      const { group, id } = await seekTarget(redis, name, to);
      await redis.call('xgroup', 'SETID', group.key, group.group, id);
    },
  };
}
