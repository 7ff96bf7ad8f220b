import type { Broker } from '../../core/broker/broker.js';
import { EvtError, isKind } from '../../core/errors.js';
import { MAX_EVENT_BYTES } from '../../core/limits.js';
import { connectPatiently } from '../operated/patience.js';
import type { OpenOptions } from '../options.js';
import { Connection, parseAddress, refusalCode } from './connection.js';
import { findGroups } from './groups.js';
import { redisLetters } from './letters.js';
import { reviewMove } from './moves.js';
import { redisReader } from './reader.js';
import { redisSubscriptions } from './subscriptions.js';
import { redisWriter } from './writer.js';

const OWN_CLIENTS =
  'Its groups are created and consumed with its own clients. evt lists and seeks them, and works on their stuck entries.';
const NO_INDEX = 'It has no index of events. Search the history with: evt tail --no-follow --where FILTER';

const LACKS = {
  'subscriptions.pause': 'It cannot pause one group. Stop the workers: entries wait in the stream.',
  'deadLetters.outcomes': 'It records no outcome. Watch the pending count fall with: evt sub show KEY/GROUP',
  'deadLetters.put': 'Import into the embedded store, or add the events again with: evt publish',
  'deadLetters.takeable': 'Its dead letters can be listed in place, with: evt dlq list',
  subscriptions: OWN_CLIENTS,
  delivery: OWN_CLIENTS,
  tracking: NO_INDEX,
  streams: 'See its streams with: evt types',
  records: 'evt keeps nothing of its own there. Use the embedded broker or NATS.',
  maintenance: "evt keeps nothing of its own there. Trim a stream with Redis's XTRIM.",
};

/** One node of a cluster would pass its share of the streams off as all of them. */
async function assertWhole(redis: Connection): Promise<void> {
  const info = await redis.call<string>('info', 'cluster').catch((error: unknown) => {
    const mayNotAsk = refusalCode(error) === 'NOPERM' || isKind(error, 'failed');
    return mayNotAsk ? '' : Promise.reject(error);
  });
  if (info.includes('cluster_enabled:1'))
    throw new EvtError(
      'unsupported',
      `${redis.address.target} is a node of a Redis Cluster, which evt does not support`,
    );
}

export async function openRedis(url: string, options: OpenOptions): Promise<Broker> {
  const redis = new Connection(parseAddress(url));
  try {
    await connectPatiently(() => assertWhole(redis), options);
  } catch (error) {
    redis.close();
    throw error;
  }
  return {
    target: redis.address.target,
    traits: { name: 'Redis Streams', foreign: true, maxEventBytes: MAX_EVENT_BYTES, readsBackward: true, lacks: LACKS },
    reader: redisReader(redis, options),
    writer: redisWriter(redis),
    subscriptions: redisSubscriptions(redis),
    deadLetters: redisLetters(redis),
    async check(verb, name) {
      const [group] = verb === 'seek' ? await findGroups(redis, name) : [];
      if (!group?.pending) return undefined;
      const why = `Its ${group.pending} unacknowledged entries stay pending. Those that are delivered again start their count again`;
      return { level: 'side-effects', why };
    },
    reviewMove: (move) => reviewMove(redis, move),
    close: async () => redis.close(),
  };
}
