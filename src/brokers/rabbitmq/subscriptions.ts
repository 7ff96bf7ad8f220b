import type { SubscriptionInfo, Subscriptions } from '../../core/broker/subscriptions.js';
import type { Link } from './link.js';
import type { Queue } from './survey.js';
import type { Topology } from './topology.js';

async function infoOf(link: Link, topology: Topology, queue: Queue): Promise<SubscriptionInfo> {
  const { name, type, statistics } = queue;
  const { ready, consumers, isLive } = await link.countsOf(queue);
  const isDlq = topology.sources.has(name);
  const dlqs = topology.dlqsOf(name);
  let dead: number | null = 0;
  for (const dlq of dlqs) {
    const count = dlq === queue ? ready : (await link.countsOf(dlq)).ready;
    // Only a look at each letter would tell whose those in a shared queue are.
    const isKnown = count === 0 || isDlq || topology.sources.get(dlq.name)?.length === 1;
    dead = dead === null || count === null || !isKnown ? null : dead + count;
  }
  const inFlight = isLive && consumers === 0 ? 0 : (statistics.messages_unacknowledged ?? null);
  const patterns = topology.patternsOf(name);
  // A stream keeps what its consumers have read, and each of them has a place of its own.
  const pending = ready === null || type === 'stream' ? null : ready + (inFlight ?? 0);
  return {
    name,
    patterns: patterns.length > 0 ? patterns : [name],
    pending: isDlq ? 0 : pending,
    pendingExact: isDlq || (isLive && consumers === 0),
    inFlight,
    dead,
    expired: 0,
    handled: statistics.message_stats?.ack ?? null,
    oldestPendingAt: null,
    workers: consumers,
    details: {
      'Queue type': type,
      ...(isDlq
        ? { 'Collects from': topology.sources.get(name)?.join(', ') || 'its publishers' }
        : { 'Dead letters go to': dlqs.map((dlq) => dlq.name).join(', ') || 'no queue that keeps them' }),
    },
  };
}

export function rabbitSubscriptions(link: Link, topology: () => Promise<Topology>): Subscriptions {
  return {
    async list(name) {
      const known = await topology();
      // A dead-letter queue with one source is counted in that source's row.
      const queues = [...known.queues.values()].filter((queue) =>
        name === undefined ? known.sources.get(queue.name)?.length !== 1 : queue.name === name,
      );
      const infos: SubscriptionInfo[] = [];
      for (const queue of queues) infos.push(await infoOf(link, known, queue));
      return infos;
    },
  };
}
