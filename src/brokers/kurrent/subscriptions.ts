import type { KurrentDBClient, PersistentSubscriptionToStreamInfo } from '@kurrent/kurrentdb-client';
import type { SubscriptionInfo, Subscriptions } from '../../core/broker/subscriptions.js';
import { isKind } from '../../core/errors.js';
import { formatDuration } from '../../core/time/durations.js';
import type { Connection } from './connection.js';
import { firstEntry } from './grpc-calls.js';
import { Log } from './log.js';
import { formatPosition } from './position.js';

/** A persistent subscription, named `STREAM/GROUP`. */
export type Group = Awaited<ReturnType<KurrentDBClient['listAllPersistentSubscriptions']>>[number] & { name: string };

export const ALL = '$all';

/** Lists all groups, or the named group. `name` is not split, because STREAM and GROUP may both contain slashes. */
export async function listGroups(connection: Connection, name?: string): Promise<Group[]> {
  const groups = await connection.request('list persistent subscriptions', (client) =>
    client.listAllPersistentSubscriptions().catch((error: { type?: string }) => {
      // A server without persistent subscriptions may answer with a not-found error.
      if (error.type === 'not-found' || error.type === 'persistent-subscription-does-not-exist') return [];
      throw error;
    }),
  );
  return groups
    .map((group) => ({ ...group, name: `${group.eventSource}/${group.groupName}` }))
    .filter((group) => name === undefined || group.name === name);
}

export function parkedStreamOf({ eventSource, groupName }: Group): string {
  return `$persistentsubscription-${eventSource}::${groupName}-parked`;
}

/** Returns the revision of a group's oldest parked message, or infinity if no message is parked. */
export async function oldestParked(connection: Connection, group: Group): Promise<number> {
  const oldest = await firstEntry(connection, { stream: parkedStreamOf(group), from: 'start' });
  return oldest?.record.revision ?? Number.POSITIVE_INFINITY;
}

/** Counts parked messages from the parked stream, because the server's own count can wrongly be 0 after a restart. */
async function parkedOf(connection: Connection, group: Group): Promise<Pick<SubscriptionInfo, 'dead' | 'uncounted'>> {
  try {
    const oldest = await oldestParked(connection, group);
    const newest = await new Log(connection, { stream: parkedStreamOf(group) }).head();
    return { dead: Math.max(0, (newest?.revision ?? -1) + 1 - oldest) };
  } catch (error) {
    if (!isKind(error, 'denied')) throw error;
    const why = "this user may not read its parked messages, and the server's own count can be too low after a restart";
    return { dead: Number(group.stats.parkedMessageCount), uncounted: { why, suspected: 0 } };
  }
}

/** Returns an upper bound on a group's backlog, or null for `$all`, whose positions are byte offsets. */
async function pendingOf(connection: Connection, group: Group): Promise<number | null> {
  if (group.eventSource === ALL) return null;
  const { stats, settings } = group as PersistentSubscriptionToStreamInfo;
  const startFrom = settings.startFrom === 'start' ? 0n : settings.startFrom;
  const checkpoint = stats.lastCheckpointedEventRevision ?? -1n;
  const next = checkpoint >= 0n ? checkpoint + 1n : startFrom;
  // The stream's head is fetched, because the group's statistics show only how far the group has read.
  const head = await new Log(connection, { stream: group.eventSource }).head().catch(() => null);
  if (head === undefined) return stats.retryBufferCount;
  if (head === null || typeof next !== 'bigint') return null;
  return Math.max(0, head.revision + 1 - Number(next)) + stats.retryBufferCount;
}

function checkpointOf({ stats }: Group): string {
  if ('lastCheckpointedEventPosition' in stats && stats.lastCheckpointedEventPosition)
    return formatPosition(stats.lastCheckpointedEventPosition);
  return String(('lastCheckpointedEventRevision' in stats ? stats.lastCheckpointedEventRevision : undefined) ?? 'none');
}

async function infoOf(connection: Connection, group: Group): Promise<SubscriptionInfo> {
  const { name, stats, settings, connections } = group;
  return {
    name,
    patterns: ['*'],
    pending: await pendingOf(connection, group),
    pendingExact: false,
    inFlight: stats.totalInFlightMessages,
    ...(await parkedOf(connection, group)),
    expired: 0,
    handled: null,
    oldestPendingAt: null,
    workers: connections.length,
    details: {
      Status: group.status,
      Checkpoint: checkpointOf(group),
      'Waiting to retry': stats.retryBufferCount,
      'Max retries': settings.maxRetryCount,
      'Message timeout': formatDuration(settings.messageTimeout),
      Strategy: settings.consumerStrategyName,
    },
  };
}

export function kurrentSubscriptions(connection: Connection): Subscriptions {
  return {
    list: async (name) => Promise.all((await listGroups(connection, name)).map((group) => infoOf(connection, group))),
  };
}
