// Which dead-letter queues can be looked at without harm, and which of their messages are dead letters.
import type { Caution } from '../../core/broker/broker.js';
import type { Omission } from '../../core/broker/dead-letters.js';
import type { AmqpClient } from './client.js';
import type { UnackedMessage } from './cursor.js';
import type { Queue } from './resources.js';
import type { Topology } from './topology.js';

/** A quorum queue counts each look as a delivery. A policy can set a limit at any moment, and RabbitMQ 4 has one anyway. */
export const isListable = ({ type, exclusive }: Queue) => type === 'classic' && !exclusive;

export const isTakeable = ({ type, exclusive }: Queue) => type !== 'stream' && !exclusive;

export const nameInUrl = ({ name }: Queue) => `add dlq=${encodeURIComponent(name)} to the URL`;

export function whyConsumed(topology: Topology, queue: Queue, name: string | undefined): string | undefined {
  const rivals = name === queue.name ? [] : topology.rivalsOf(queue).map((rival) => rival.name);
  if (rivals.length === 0) return undefined;
  return `${rivals.sort().join(' and ')} may hold the same letters. Say which is the dead-letter queue: add dlq=QUEUE to the URL.`;
}

export function whyMixed(topology: Topology, name: string): string | undefined {
  const [mixed] = topology.destinationsOf(name).mixed;
  return (
    mixed &&
    `${name} dead-letters to ${mixed.name}, which also takes ordinary messages. If that is a dead-letter queue, ${nameInUrl(mixed)}`
  );
}

/** Says why a queue's failures may be missing from every dead-letter queue that evt knows of. */
export function whyUntraceable({ routes }: Topology, queue: Queue): string | undefined {
  const exchange = queue.setting('dead-letter-exchange');
  if (typeof exchange === 'string' && !routes.exchanges.has(exchange))
    return `its dead-letter exchange, ${exchange}, does not exist, so RabbitMQ drops what it rejects`;
  if (exchange === undefined && queue.unreadPolicy)
    return `its policy ${queue.unreadPolicy} cannot be read yet, and may send its dead letters anywhere`;
  return undefined;
}

function whyUnlistable({ name, type, exclusive }: Queue): string {
  if (exclusive) return `${name} is exclusive to another connection.`;
  if (type === 'stream') return `${name} is a stream, from which no message can be removed.`;
  return `${name} is a ${type} queue, where each look counts as a delivery and messages are dropped at the delivery limit. Move its letters into the embedded store first, with: evt dlq take`;
}

function whyNone(topology: Topology, name: string): string {
  const exchange = topology.queues.get(name)?.setting('dead-letter-exchange');
  if (typeof exchange !== 'string') return `${name} has no dead-letter exchange, so RabbitMQ drops what it rejects.`;
  if (!topology.routes.exchanges.has(exchange))
    return `The dead-letter exchange of ${name}, ${exchange}, does not exist, so RabbitMQ drops what it rejects.`;
  if (topology.delays.has(name)) return `${name} is a delay queue, in which messages are meant to expire.`;
  return `The dead-letter exchange of ${name} leads to no queue that keeps messages.`;
}

export interface Listing {
  /** The queues to read. */
  queues: Queue[];
  /** Those among them that have messages and consumers. */
  consumed: Queue[];
  /** Queues that hold messages and cannot be read. */
  omissions: Omission[];
  hasMessages: boolean;
}

export async function listingOf(client: AmqpClient, topology: Topology, name: string | undefined): Promise<Listing> {
  const listing: Listing = { queues: [], consumed: [], omissions: [], hasMessages: false };
  const reasons = new Set<string>();
  for (const queue of topology.dlqsOf(name)) {
    const { ready, consumers, isLive } = await client.countsOf(queue);
    const isHeld = queue.totals.unacknowledged && (queue.type === 'classic' || consumers);
    const isEmpty = ready === 0 && isLive && !isHeld;
    const why = whyConsumed(topology, queue, name) ?? (isListable(queue) ? undefined : whyUnlistable(queue));
    if (why === undefined) listing.queues.push(queue);
    if (isEmpty) continue;
    if (why !== undefined) reasons.add(why);
    else if (consumers) listing.consumed.push(queue);
    listing.hasMessages ||= why === undefined;
  }
  listing.omissions = [...reasons].map((why) => ({ why: `Left out: ${why}`, hidesLetters: true }));
  for (const source of name === undefined ? topology.queues.keys() : [name]) {
    const why =
      topology.destinationsOf(source).mixed.some(({ totals }) => totals.ready !== 0) && whyMixed(topology, source);
    if (why) listing.omissions.push({ why: `Left out: ${why}.`, hidesLetters: false });
  }
  return listing;
}

/** Refuses a listing that would show nothing but what it leaves out. */
export function refusalOf({ omissions, hasMessages }: Listing): string | undefined {
  const reasons = omissions.filter(({ hidesLetters }) => hidesLetters).map(({ why }) => why.replace('Left out: ', ''));
  return hasMessages || reasons.length === 0 ? undefined : `Cannot list: ${reasons.join(' ')}`;
}

/** Warns of a replay to a queue from which a second failure would not come back. */
export function checkReplay(topology: Topology, name: string): Caution | undefined {
  if (!topology.queues.has(name) || topology.dlqsOf(name).length > 0) return undefined;
  return { level: 'notice', why: `${name} has no dead-letter queue, so a letter that fails there is not kept.` };
}

export async function checkListing(
  client: AmqpClient,
  topology: Topology,
  name: string | undefined,
): Promise<Caution | undefined> {
  if (name !== undefined && topology.dlqsOf(name).length === 0 && !whyMixed(topology, name))
    return {
      level: 'notice',
      why: whyNone(topology, name),
      hint: 'A queue that collects failures can be named in the URL: ?dlq=QUEUE',
    };
  const listing = await listingOf(client, topology, name);
  const refusal = refusalOf(listing);
  if (refusal) return { level: 'no', why: refusal };
  if (listing.consumed.length === 0) return undefined;
  const names = listing.consumed.map((queue) => queue.name).join(', ');
  return {
    level: 'side-effects',
    why: `${names} has consumers. They wait while evt holds its messages, and then see them as redelivered.`,
  };
}

/** Sorts one queue's messages into dead letters and others. Only the URL can make a letter of one with no sign of failure. */
export class LetterFilter {
  private withoutSign = 0;
  /** By queue: whether messages that expire in it have failed, rather than been delayed. */
  private readonly failsByExpiry = new Map<string, boolean>();

  constructor(
    private readonly client: AmqpClient,
    private readonly topology: Topology,
    private readonly queue: Queue,
  ) {}

  async lettersAmong(page: UnackedMessage[]): Promise<UnackedMessage[]> {
    const { topology, queue } = this;
    if (topology.isNamed(queue)) return page;
    for (const { sign } of page) {
      if (typeof sign !== 'object' || this.failsByExpiry.has(sign.expiredIn)) continue;
      const source = topology.queues.get(sign.expiredIn);
      const isFailure =
        topology.isDeclaredDead(queue) || Boolean(source && (await this.client.countsOf(source)).consumers);
      this.failsByExpiry.set(sign.expiredIn, isFailure);
    }
    const failed = page.filter(({ sign }) =>
      typeof sign === 'object' ? this.failsByExpiry.get(sign.expiredIn) : sign,
    );
    this.withoutSign += page.length - failed.length;
    return failed.filter(({ subscription }) => !topology.destinationsOf(subscription).copies.includes(queue));
  }

  /** Says how many messages were not taken for dead letters, if there were any. */
  get doubt(): string | undefined {
    const { withoutSign: count, queue } = this;
    if (count === 0) return undefined;
    return `${count} of the messages in ${queue.name} show no sign of failure, and may be waiting for a worker. If it holds only dead letters, ${nameInUrl(queue)}.`;
  }
}
