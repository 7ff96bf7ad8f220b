// The CloudEvents WebSocket binding: one event per text frame, in both directions.
import type { Page } from '../core/broker/log.js';
import { type PreparedEvent, prepareEvent } from '../core/events/prepare.js';
import { eventsOf } from '../core/events/stored-event.js';
import { compactJson } from '../core/json/compact.js';
import { APPEND_LIMIT, batchLength, eventCheckFor, withRefusalEvents } from '../core/publishing/publish.js';
import { firstUndeliverable } from '../core/publishing/target.js';
import { parseStart } from '../core/reading/start.js';
import { tail } from '../core/reading/tail.js';
import { checkFilterFields } from '../core/subscriptions/filter-fields.js';
import { type BoundedSocket, CLOSE } from './bounded-socket.js';
import { checkParameters } from './http/response.js';
import { assertMayRead, type Caller } from './keys.js';
import type { Service } from './service.js';

export const PLAIN_SUBPROTOCOL = 'cloudevents.json';

/** Opens the client's tail before the WebSocket handshake ends, so that no event sent after connecting is missed. */
export async function openPlainTail(
  service: Service,
  caller: Caller,
  query: URLSearchParams,
  signal: AbortSignal,
): Promise<AsyncIterable<Page> | undefined> {
  checkParameters(query, ['where', 'from'], ['pattern']);
  if (caller.role === 'publish' && query.size === 0) return undefined;
  assertMayRead(caller);
  await service.assertNoSideEffects('tail');
  const start = parseStart(query.get('from') ?? 'end');
  const selection = { patterns: query.getAll('pattern'), where: query.get('where') ?? undefined };
  await checkFilterFields(service.broker, selection);
  return tail(service.broker, { ...selection, start }, signal);
}

export function servePlain(service: Service, caller: Caller, client: BoundedSocket, pages?: AsyncIterable<Page>): void {
  const { webSocket, socket } = client;
  // Pongs are not checked, because a slow reader answers late. Pinging just lets TCP detect a dead peer.
  const pings = setInterval(() => socket.writableNeedDrain || webSocket.ping(), service.policy.heartbeatMs).unref();
  webSocket.on('close', () => clearInterval(pings));
  if (pages) service.track(sendPages(client, pages).catch((error) => closeWith(service, client, error)));
  receiveEvents(service, caller, client);
}

function closeWith(service: Service, client: BoundedSocket, error: unknown): void {
  const { kind, message } = service.explain(error);
  const isInvalid = kind === 'invalid' || kind === 'not-found';
  client.close(isInvalid ? CLOSE.invalid : kind === 'denied' ? CLOSE.policy : CLOSE.fault, message);
}

async function sendPages(client: BoundedSocket, pages: AsyncIterable<Page>): Promise<void> {
  for await (const { lines } of pages) {
    client.socket.cork();
    for (const { start, end } of eventsOf(lines)) client.send(lines.subarray(start, end), false);
    client.socket.uncork();
    await client.drained();
  }
  client.close(CLOSE.done, 'there are no more events');
}

/** Stores the events that a client sends, in order and without replying. An invalid event closes the socket. */
function receiveEvents(service: Service, caller: Caller, client: BoundedSocket): void {
  const { broker, appender } = service;
  const waiting: { message: Buffer; release(): void }[] = [];
  let stored = 0;
  let state: 'idle' | 'storing' | 'failed' = 'idle';

  const store = async (messages: Buffer[]) => {
    const [permit, checkEvent] = [await appender.permissionOf(caller), await eventCheckFor(broker)];
    const events: PreparedEvent[] = [];
    let refusal: unknown;
    try {
      for (const message of messages) {
        const event = prepareEvent(compactJson(message));
        permit(event);
        checkEvent(event);
        events.push(event);
      }
    } catch (error) {
      refusal = error;
    }
    const undeliverable = await firstUndeliverable(broker, events);
    stored += (await appender.publish(caller, events.slice(0, undeliverable?.index))).length;
    if (undeliverable || refusal) throw undeliverable?.error ?? refusal;
  };

  const drain = async () => {
    state = 'storing';
    while (waiting.length > 0) {
      const length = batchLength(waiting, ({ message }) => message.length, APPEND_LIMIT);
      const batch = waiting.splice(0, length);
      try {
        await withRefusalEvents(broker, () => store(batch.map(({ message }) => message)));
      } catch (error) {
        state = 'failed';
        return closeWith(service, client, service.explain(error).at(`Event ${stored + 1}`));
      } finally {
        for (const { release } of batch) release();
      }
    }
    state = 'idle';
  };

  client.webSocket.on('message', (message: Buffer, isBinary) => {
    if (state === 'failed' || client.closed.aborted) return;
    if (isBinary) return client.close(CLOSE.binary, 'Send each event as a text frame');
    waiting.push({ message, release: client.hold(message) });
    if (state === 'idle') service.track(drain());
  });
}
