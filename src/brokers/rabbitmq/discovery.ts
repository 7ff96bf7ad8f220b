import type { Link } from './link.js';
import { type Queue, surveyQueues, surveyRoutes } from './survey.js';
import { Topology } from './topology.js';

const FRESH_MS = 1000;

/** Messages are meant to expire in a delay queue, and the queue that they then move to is at work, not dead. */
async function isDelay(link: Link, topology: Topology, queue: Queue): Promise<boolean> {
  if (queue.limit('message-ttl') === undefined || topology.dlqsOf(queue.name).length === 0) return false;
  if ((await link.countsOf(queue)).consumers) return false;
  for (const next of topology.nextOf(queue))
    if (topology.takesTraffic(next) || (await link.countsOf(next)).consumers) return true;
  return false;
}

async function discover(link: Link): Promise<Topology> {
  const { address } = link;
  const [queues, routes] = await Promise.all([surveyQueues(address), surveyRoutes(address)]);
  const draft = new Topology(queues, routes, address.namedDlqs);
  const delays = new Set<string>();
  for (const queue of queues.values()) if (await isDelay(link, draft, queue)) delays.add(queue.name);
  return delays.size === 0 ? draft : new Topology(queues, routes, address.namedDlqs, delays);
}

/** Gives the topology, asking the server again once it is a second old. */
export function topologyOf(link: Link): () => Promise<Topology> {
  let known: Promise<Topology> | undefined;
  let staleAt = 0;
  return () => {
    if (known && performance.now() < staleAt) return known;
    staleAt = Number.POSITIVE_INFINITY;
    known = discover(link).finally(() => {
      staleAt = performance.now() + FRESH_MS;
    });
    return known;
  };
}
