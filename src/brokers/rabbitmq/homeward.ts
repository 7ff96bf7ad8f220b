// Sending a dead letter to one queue, by the default exchange.
import type { Homecoming } from '../../core/broker/taken.js';
import { isKind, quoted } from '../../core/errors.js';
import { bodyAfterEdit } from '../../core/events/foreign.js';
import { StoredEvent } from '../../core/events/stored-event.js';
import type { Outgoing } from './frames.js';
import type { Link } from './link.js';
import { ATTRIBUTE_HEADER, FIRST_EXCHANGE, FIRST_ROUTING_KEY, REPLAYS, type Route } from './message.js';
import {
  bytesOf,
  countHeader,
  joinHeaders,
  joinProperties,
  shortText,
  splitHeaders,
  splitProperties,
  textHeader,
} from './properties.js';
import { noQueue, type Sender } from './sender.js';
import type { Topology } from './topology.js';

export interface Returning extends Route {
  subscription: string;
  replays: number;
  properties: Buffer;
  body: Buffer;
  edited?: string | undefined;
}

/** These would copy it to other queues, count against its fresh attempts, or have it dropped as a repeat. */
const SPENT_HEADER =
  /^(?:B?CC|x-(?:death|(?:first|last)-death-.*|(?:delivery|acquired|retry)-count|retries|deduplication-header))$/;

export function envelopeOf({ exchange, routingKey, replays, properties }: Returning): string {
  return JSON.stringify({ exchange, routingKey, replays, properties: properties.toString('base64') });
}

export function returningOf({ envelope, ...rest }: Homecoming): Returning {
  const kept = JSON.parse(envelope);
  return { ...kept, ...rest, properties: Buffer.from(kept.properties, 'base64') };
}

function outgoingOf(letter: Returning, login: string): Outgoing {
  const properties = splitProperties(letter.properties);
  const headers = splitHeaders(properties.headers);
  for (const name of headers.keys()) if (SPENT_HEADER.test(name)) headers.delete(name);
  headers.set(REPLAYS, countHeader(letter.replays + 1));
  headers.set(FIRST_EXCHANGE, textHeader(bytesOf(letter.exchange)));
  headers.set(FIRST_ROUTING_KEY, textHeader(bytesOf(letter.routingKey)));
  // The server closes the channel of whoever claims to be another user.
  if (properties.userId !== undefined && properties.userId !== login) {
    headers.set('x-evt-user-id', textHeader(properties.userId));
    properties.userId = undefined;
  }
  let { body } = letter;
  if (letter.edited !== undefined) {
    const event = StoredEvent.of(letter.edited);
    body = bodyAfterEdit(body, event);
    properties.messageId = shortText(event.id);
    const prefix = [...headers.keys()].find((name) => ATTRIBUTE_HEADER.test(name))?.slice(0, 'cloudEvents_'.length);
    for (const name of prefix ? Object.keys(event.parse()) : ['causationid']) {
      const value = name.startsWith('data') && name !== 'dataschema' ? undefined : event.text(name);
      if (value !== undefined) headers.set(`${prefix ?? 'x-evt-'}${bytesOf(name)}`, textHeader(bytesOf(value)));
    }
  }
  properties.headers = joinHeaders(headers);
  return { exchange: '', routingKey: letter.subscription, properties: joinProperties(properties), body };
}

/** Gives, for each letter in turn, why the queue cannot have it. A full queue would confirm it and drop its oldest. */
async function gateOf(link: Link, topology: Topology, name: string) {
  const queue = topology.queues.get(name);
  if (topology.sources.has(name))
    return () => `it would only return to the dead-letter queue ${quoted(name)}; name its own queue with --to`;
  const [most, mostBytes] = [queue?.limit('max-length'), queue?.limit('max-length-bytes')];
  const dropsOldest = !String(queue?.setting('overflow')).startsWith('reject-publish') && queue?.type !== 'stream';
  if (!queue || !dropsOldest || (most ?? mostBytes) === undefined) return () => undefined;
  let ready: number;
  try {
    ready = queue.exclusive ? (queue.statistics.messages_ready ?? 0) : (await link.counts(name)).ready;
  } catch (error) {
    if (isKind(error, 'not-found')) return () => noQueue(name);
    throw error;
  }
  const { messages_ready: counted, message_bytes_ready: countedBytes = 0 } = queue.statistics;
  let bytes: number | undefined;
  return ({ body }: Outgoing) => {
    // The server tells a queue's bytes only seconds late, so they are reckoned from the usual size.
    bytes ??= ready * (counted ? countedBytes / counted : body.length);
    if (ready >= (most ?? Number.POSITIVE_INFINITY) || bytes + body.length > (mostBytes ?? Number.POSITIVE_INFINITY))
      return `queue ${quoted(name)} is full, and would drop its oldest message to make room`;
    ready++;
    bytes += body.length;
    return undefined;
  };
}

export type SendHome = (letters: Returning[]) => Promise<(string | undefined)[]>;

export function homeward(link: Link, sender: Sender, topology: () => Promise<Topology>): SendHome {
  const login = bytesOf(link.address.username);
  return async (letters) => {
    const gates = new Map<string, (message: Outgoing) => string | undefined>();
    for (const name of new Set(letters.map(({ subscription }) => subscription)))
      gates.set(name, await gateOf(link, await topology(), name));
    const messages = letters.map((letter) => outgoingOf(letter, login));
    const refusals = messages.map((message) => gates.get(message.routingKey)?.(message));
    const reasons = (await sender.send(messages.filter((_, index) => !refusals[index]))).values();
    return refusals.map((refusal) => refusal ?? reasons.next().value);
  };
}
