// The CloudEvents WebSocket binding: one event a text frame, in both directions.
import type { Page } from '../core/broker/log.js';
import { type PreparedEvent, prepareEvent } from '../core/events/prepare.js';
import { eventsOf } from '../core/events/stored-event.js';
import { compactJson } from '../core/json/compact.js';
import { APPEND, admissionFor, announcing, batchLength } from '../core/publishing/publish.js';
import { parseStart } from '../core/reading/start.js';
import { tail } from '../core/reading/tail.js';
import { type BoundedSocket, CLOSE } from './bounded-socket.js';
import { checkParameters } from './http/response.js';
import { assertMayRead, type Caller } from './keys.js';
import type { Service } from './service.js';

export const PLAIN_SUBPROTOCOL = 'cloudevents.json';

/** Opened before the handshake is answered, so that a connected client can miss nothing. A publish key gets none. */
export async function openPlainTail(
  service: Service,
  caller: Caller,
  query: URLSearchParams,
  signal: AbortSignal,
): Promise<AsyncIterable<Page> | undefined> {
  checkParameters(query, ['where', 'from'], ['pattern']);
  if (caller.role === 'publish' && query.size === 0) return undefined;
  assertMayRead(caller);
  await service.assertHarmless('tail');
  const start = parseStart(query.get('from') ?? 'end');
  return tail(
    service.broker,
    { patterns: query.getAll('pattern'), where: query.get('where') ?? undefined, start },
    signal,
  );
}

export function servePlain(
  service: Service,
  caller: Caller,
  channel: BoundedSocket,
  pages?: AsyncIterable<Page>,
): void {
  const { webSocket, socket } = channel;
  // A slow reader answers a ping only once it has read all that came before, so here TCP decides who is gone.
  const pings = setInterval(() => socket.writableNeedDrain || webSocket.ping(), service.policy.heartbeatMs).unref();
  webSocket.on('close', () => clearInterval(pings));
  if (pages) service.track(sendPages(channel, pages).catch((error) => closeWith(service, channel, error)));
  receiveEvents(service, caller, channel);
}

function closeWith(service: Service, channel: BoundedSocket, error: unknown): void {
  const { kind, message } = service.explain(error);
  channel.close(kind === 'invalid' ? CLOSE.invalid : kind === 'denied' ? CLOSE.policy : CLOSE.fault, message);
}

async function sendPages(channel: BoundedSocket, pages: AsyncIterable<Page>): Promise<void> {
  for await (const { lines } of pages) {
    channel.socket.cork();
    for (const { start, end } of eventsOf(lines)) channel.send(lines.subarray(start, end), false);
    channel.socket.uncork();
    await channel.drained();
  }
  channel.close(CLOSE.done, 'there are no more events');
}

/** The binding has no answers. So, like a pipe, it stores what came before a bad event, and ends by naming that one. */
function receiveEvents(service: Service, caller: Caller, channel: BoundedSocket): void {
  const { broker, appender } = service;
  const waiting: { message: Buffer; release(): void }[] = [];
  let stored = 0;
  let state: 'idle' | 'storing' | 'failed' = 'idle';

  const store = async (messages: Buffer[]) => {
    const [permit, admit] = [await appender.permissionOf(caller), await admissionFor(broker)];
    const events: PreparedEvent[] = [];
    try {
      for (const message of messages) {
        const event = prepareEvent(compactJson(message));
        permit(event);
        admit(event);
        events.push(event);
      }
    } finally {
      stored += (await appender.publish(caller, events)).length;
    }
  };

  const drain = async () => {
    state = 'storing';
    while (waiting.length > 0) {
      const length = batchLength(waiting, ({ message }) => message.length, APPEND);
      const batch = waiting.splice(0, length);
      try {
        await announcing(broker, () => store(batch.map(({ message }) => message)));
      } catch (error) {
        state = 'failed';
        return closeWith(service, channel, service.explain(error).at(`Event ${stored + 1}`));
      } finally {
        for (const { release } of batch) release();
      }
    }
    state = 'idle';
  };

  channel.webSocket.on('message', (message: Buffer, isBinary) => {
    if (state === 'failed' || channel.closed.aborted) return;
    if (isBinary) return channel.close(CLOSE.binary, 'Send each event as a text frame');
    waiting.push({ message, release: channel.hold(message) });
    if (state === 'idle') service.track(drain());
  });
}
