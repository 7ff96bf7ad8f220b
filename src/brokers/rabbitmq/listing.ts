// Which dead-letter queues can be looked at without harm.
import type { Caution } from '../../core/broker/broker.js';
import type { Link } from './link.js';
import type { Queue } from './survey.js';
import type { Topology } from './topology.js';

/** A quorum queue counts each look as a delivery. A policy can set a limit at any moment, and RabbitMQ 4 has one anyway. */
export const isListable = ({ type, exclusive }: Queue) => type === 'classic' && !exclusive;

export const isTakeable = ({ type, exclusive }: Queue) => type !== 'stream' && !exclusive;

function whyNot({ name, type, exclusive }: Queue): string {
  if (exclusive) return `${name} is exclusive to another connection.`;
  if (type === 'stream') return `${name} is a stream, from which no message can be removed.`;
  return `${name} is a ${type} queue, where each look counts as a delivery and messages are dropped at the delivery limit.`;
}

function whyNone(topology: Topology, name: string): string {
  const exchange = topology.queues.get(name)?.setting('dead-letter-exchange');
  if (typeof exchange !== 'string') return `${name} has no dead-letter exchange, so RabbitMQ drops what it rejects.`;
  if (!topology.routes.exchanges.has(exchange))
    return `The dead-letter exchange of ${name}, ${exchange}, does not exist, so RabbitMQ drops what it rejects.`;
  return `The dead-letter exchange of ${name} leads to no queue that keeps messages.`;
}

export async function checkListing(
  link: Link,
  topology: Topology,
  name: string | undefined,
): Promise<Caution | undefined> {
  const dlqs = topology.dlqsOf(name);
  if (name !== undefined && dlqs.length === 0)
    return {
      level: 'notice',
      why: whyNone(topology, name),
      hint: 'A queue that collects failures can be named in the URL: ?dlq=QUEUE',
    };
  const closed: Queue[] = [];
  const consumed: string[] = [];
  let open = 0;
  for (const queue of dlqs) {
    const { ready, consumers, isLive } = await link.countsOf(queue);
    if (ready === 0 && isLive) continue;
    if (!isListable(queue)) closed.push(queue);
    else open++;
    if (isListable(queue) && consumers) consumed.push(queue.name);
  }
  const unlisted = closed.map(whyNot).join(' ');
  const hint = closed.some(isTakeable)
    ? 'Move its letters into the embedded store first, with: evt dlq take'
    : undefined;
  if (consumed.length > 0) {
    const why = `${consumed.join(', ')} has consumers. They wait while evt holds its messages, and then see them as redelivered.`;
    return { level: 'side-effects', why: closed.length === 0 ? why : `${why} Left out: ${unlisted}` };
  }
  if (closed.length === 0) return undefined;
  return open === 0
    ? { level: 'no', why: `Cannot list: ${unlisted}`, hint }
    : { level: 'notice', why: `Left out: ${unlisted}`, hint };
}
