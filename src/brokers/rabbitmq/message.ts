// A message as an event, and as a dead letter.
import { hash } from 'node:crypto';
import type { Message, XDeath } from 'amqplib';
import type { Letter } from '../../core/broker/dead-letters.js';
import type { AttributeValue } from '../../core/events/cloud-event.js';
import type { ForeignMessage } from '../../core/events/foreign.js';
import { rawPropertiesOf } from './frames.js';

export const ATTRIBUTE_HEADER = /^cloudEvents[_:](.+)$/;

/** evt's own headers on a replayed message. RabbitMQ 3 and 4 disagree on what `x-death` keeps through a replay. */
export const REPLAYS = 'x-evt-replays';
export const FIRST_EXCHANGE = 'x-evt-exchange';
export const FIRST_ROUTING_KEY = 'x-evt-routing-key';

const REASONS = new Map([
  ['rejected', 'Rejected by the consumer'],
  ['expired', 'Expired in the queue'],
  ['maxlen', 'Pushed out of the full queue'],
  ['delivery_limit', 'Reached the delivery limit'],
]);
/** Where Spring AMQP, MassTransit and NServiceBus put the error when they move a message themselves. */
const ERROR_HEADERS = ['x-exception-message', 'MT-Fault-Message', 'NServiceBus.ExceptionInfo.Message'];
const LATEST_TIME = 8.64e15;

export interface Route {
  exchange: string;
  routingKey: string;
}

const textOrUndefined = (value: unknown) => (typeof value === 'string' ? value : undefined);

function deathsOf({ properties }: Message): XDeath[] {
  const deaths = properties.headers?.['x-death'];
  return Array.isArray(deaths) ? deaths.filter((death) => typeof death?.queue === 'string') : [];
}

/** AMQP's timestamps are seconds, but many clients send milliseconds. */
function timeOf(stamp: unknown): number | undefined {
  if (typeof stamp !== 'number' || stamp <= 0 || stamp > LATEST_TIME) return undefined;
  return stamp < 1e11 ? stamp * 1000 : stamp;
}

/** How it was first published. */
export function firstRouteOf(message: Message): Route {
  const { headers = {} } = message.properties;
  const deaths = deathsOf(message);
  const first = deaths.find(({ queue }) => queue === headers['x-first-death-queue']) ?? deaths.at(-1);
  const [exchange, routingKey] = first
    ? [first.exchange, first['routing-keys']?.[0]]
    : [headers['x-original-exchange'], headers['x-original-routingKey']];
  return {
    exchange: textOrUndefined(headers[FIRST_EXCHANGE] ?? exchange) ?? message.fields.exchange,
    routingKey: textOrUndefined(headers[FIRST_ROUTING_KEY] ?? routingKey) ?? message.fields.routingKey,
  };
}

/** The same for as long as the message stays in its queue. */
export function fingerprintOf(message: Message): string {
  return hash('sha256', Buffer.concat([rawPropertiesOf(message), message.content])).slice(0, 16);
}

export function foreignOf(message: Message, { exchange, routingKey }: Route, otherId: string): ForeignMessage {
  const { headers, messageId, correlationId, contentType, timestamp } = message.properties;
  const attributes: [string, AttributeValue][] = [];
  for (const header in headers) {
    const name = ATTRIBUTE_HEADER.exec(header)?.[1];
    const value = headers[header];
    if (name === undefined) continue;
    if (typeof value !== 'object') attributes.push([name, value]);
    else if (value?.['!'] === 'timestamp') attributes.push([name, new Date(timeOf(value.value) ?? 0).toISOString()]);
  }
  if (correlationId && attributes.length === 0) attributes.push(['correlationid', correlationId]);
  return {
    body: message.content,
    id: messageId || otherId,
    source: `/rabbitmq/${encodeURIComponent(exchange)}`,
    type: routingKey || exchange || 'message',
    time: timeOf(timestamp),
    contentType: contentType || undefined,
    attributes: attributes.length > 0 ? attributes : undefined,
  };
}

/** `otherwise` is whose it is when the message does not say. */
export function failureOf(
  message: Message,
  otherwise: string,
): Pick<Letter, 'subscription' | 'error' | 'attempts' | 'failedAt' | 'rounds'> {
  const { headers = {}, timestamp } = message.properties;
  const deaths = deathsOf(message);
  // The newest comes first, but after a retry loop that is the delay queue's, where messages are meant to expire.
  const death = deaths.find(({ reason }) => reason !== 'expired') ?? deaths.at(-1);
  const subscription = death?.queue ?? otherwise;
  const told = ERROR_HEADERS.map((name) => textOrUndefined(headers[name])).find(Boolean);
  const error = told ?? (death ? (REASONS.get(death.reason) ?? String(death.reason)) : 'No reason was recorded');
  const failedAt = timeOf(death?.time?.value) ?? timeOf(timestamp) ?? Date.now();
  const attempts = death?.reason === 'rejected' && typeof death.count === 'number' ? death.count : null;
  const stack = textOrUndefined(headers['x-exception-stacktrace']);
  const replays = replaysOf(message);
  const failure = { at: failedAt, error: replays > 0 ? `${error}, after replay ${replays}` : error, stack };
  return { subscription, error, attempts, failedAt, rounds: [{ subscription, failures: [failure] }] };
}

/** As has a message that has come through a delay queue, and has never failed. */
export function hasOnlyExpired(message: Message): boolean {
  const deaths = deathsOf(message);
  return deaths.length > 0 && deaths.every(({ reason }) => reason === 'expired');
}

export function replaysOf({ properties }: Message): number {
  const replays = properties.headers?.[REPLAYS];
  return Number.isInteger(replays) && replays > 0 ? replays : 0;
}
