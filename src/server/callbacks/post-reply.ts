import { postWebhook } from '../../core/delivery/webhook.js';
import { EvtError, isKind, messageOf } from '../../core/errors.js';
import { buildEvent } from '../../core/events/build.js';
import { HEADER_PREFIX, headersOfEvent } from '../../core/events/headers.js';
import { StoredEvent } from '../../core/events/stored-event.js';
import { awaitReply } from '../../core/publishing/request.js';
import { sleep } from '../../core/time/waiting.js';
import { responseOfNoReply } from '../http/replies.js';
import { responseOfReply } from '../http/reply-response.js';
import type { HttpResponse } from '../http/response.js';
import type { Service } from '../service.js';
import type { Callback, CallbackSlots, StoredCallback } from './slots.js';

const DEFAULT_WAIT_MS = 300_000;
const REPLY_LIFETIME_MS = 3_600_000;
const TRY_MS = 10_000;
/** How long one server's try keeps other servers from posting the same reply. */
const RESERVED_MS = TRY_MS + 2000;
const RETRY_DELAYS_MS = [1000, 5000, 30_000];

/**
 * Waits for the reply and posts it. The callback stays stored if the server stops or the broker fails, so that a server
 * can take it up again. Several servers may run this for one callback, as each reserves a try before making it.
 */
export async function postReply(service: Service, slots: CallbackSlots, stored: StoredCallback): Promise<void> {
  const { stopping } = service;
  const { url, asked } = stored.callback;
  const answer = await awaitAnswer(service, stored.callback);
  while (!stopping.aborted) {
    const current = await slots.read(stored);
    if (!current) return;
    if (current.notBefore > Date.now()) {
      await sleep(current.notBefore - Date.now(), stopping);
      continue;
    }
    if (!(await current.change({ notBefore: Date.now() + RESERVED_MS }))) continue;
    const problem = await tryPosting(stored.callback, answer, stopping);
    const reserved = await slots.read(stored);
    const delayMs = RETRY_DELAYS_MS[current.failures];
    if (problem === undefined) return void (await reserved?.change(null));
    if (stopping.aborted) await reserved?.change({ notBefore: 0 });
    else if (delayMs) await reserved?.change({ failures: current.failures + 1, notBefore: Date.now() + delayMs });
    else if (await reserved?.change(null)) throw notPosted(asked, url, problem);
  }
}

export function notPosted({ type, id }: Callback['asked'], url: string, problem: string): EvtError {
  return new EvtError('failed', `The reply to ${type} ${id} was not posted to ${new URL(url).origin}: ${problem}`);
}

async function awaitAnswer(service: Service, { asked, acceptedAt }: Callback): Promise<HttpResponse> {
  try {
    const timeoutMs = asked.timeoutMs ?? DEFAULT_WAIT_MS;
    return responseOfReply(await awaitReply(service.broker, { ...asked, timeoutMs }, service.stopping));
  } catch (error) {
    if (isKind(error, 'unreachable')) throw error;
    const mayHaveExpired =
      isKind(error, 'failed') && error.facts?.reason === 'no-reply' && Date.now() - acceptedAt > REPLY_LIFETIME_MS;
    const expired = new EvtError('failed', `${asked.type} was handled, but a reply is kept for only an hour`, {
      facts: { reason: 'reply-expired' },
    });
    return responseOfNoReply(service, asked, mayHaveExpired ? expired : error, service.stopping);
  }
}

/** Returns what went wrong, or undefined if the endpoint took the reply. */
async function tryPosting(
  callback: Callback,
  answer: HttpResponse,
  stopping: AbortSignal,
): Promise<string | undefined> {
  const posting = new AbortController();
  void sleep(TRY_MS, posting.signal).then(() => posting.abort());
  stopping.addEventListener('abort', () => posting.abort(), { signal: posting.signal });
  try {
    stopping.throwIfAborted();
    const [headers, body] = [replyHeaders(callback, answer), Buffer.from(answer.body ?? '')];
    const { status } = await postWebhook(new URL(callback.url), headers, body, {
      signal: posting.signal,
      keptBytes: 0,
    });
    return status >= 200 && status < 300 ? undefined : `it answered ${status}`;
  } catch (error) {
    return messageOf(error);
  } finally {
    posting.abort();
  }
}

/** Builds the reply's binary-mode CloudEvent headers. `ce-status` is the status that `?wait` would have returned. */
function replyHeaders({ id, asked, trace }: Callback, { status, headers }: HttpResponse): HttpResponse['headers'] {
  const reply = buildEvent({
    id,
    type: 'evt.reply',
    time: new Date().toISOString(),
    correlationId: asked.correlationId ?? asked.id,
    causationId: asked.id,
    extensions: { status, ...trace },
  });
  const fromHandler = Object.entries(headers).filter(([name]) => !name.startsWith(HEADER_PREFIX));
  return { ...Object.fromEntries(fromHandler), ...headersOfEvent(new StoredEvent(reply.bytes)), ...trace };
}
