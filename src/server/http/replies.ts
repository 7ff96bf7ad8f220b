import type { ServerResponse } from 'node:http';
import type { Position } from '../../core/broker/log.js';
import { postWebhook, webhookUrl } from '../../core/delivery/webhook.js';
import { EvtError, messageOf } from '../../core/errors.js';
import { buildEvent } from '../../core/events/build.js';
import { headersOfEvent } from '../../core/events/headers.js';
import { StoredEvent } from '../../core/events/stored-event.js';
import { ABSENT, memberLocator, textAt } from '../../core/json/navigate.js';
import { awaitReply } from '../../core/publishing/request.js';
import { sleep } from '../../core/time/waiting.js';
import type { Service } from '../service.js';
import { type HttpResponse, jsonResponse, refusalOf } from './response.js';

const CALLBACK_WAIT_MS = 300_000;
const MAX_CALLBACKS = 1000;
const CALLBACK_TRY_MS = 10_000;
const CALLBACK_DELAYS_MS = [0, 1000, 5000, 30_000];
const locateBody = memberLocator('body');

/** A stored event whose sender is waiting for a reply. */
export interface PendingRequest {
  id: string;
  type: string;
  correlationId: string | undefined;
  position: Position;
  timeoutMs: number | undefined;
}

/** Turns a handler's reply into a 200 response. A reply of `{ status }` or `{ status, body }` sets its own status. */
function answerOf(reply: string): HttpResponse {
  const { status, body: _, ...rest } = Object(reply.startsWith('{') ? JSON.parse(reply) : undefined);
  const chooses = Number.isInteger(status) && status >= 200 && status <= 599 && Object.keys(rest).length === 0;
  if (!chooses) return jsonResponse(200, reply);
  const bytes = Buffer.from(reply);
  const at = locateBody(bytes, 0);
  return at === ABSENT ? { status, headers: {} } : jsonResponse(status, textAt(bytes, at));
}

/** Waits for the reply. An error response includes the event's id, because the event is stored regardless. */
async function outcomeOf(service: Service, asked: PendingRequest, signal: AbortSignal): Promise<HttpResponse> {
  try {
    return answerOf(await awaitReply(service.broker, asked, signal));
  } catch (error) {
    const { kind, message, hint, facts } = service.explain(error);
    const status = signal.aborted ? 503 : facts?.reason ? 502 : undefined;
    return refusalOf(new EvtError(kind, message, { hint, facts: { ...facts, id: asked.id, status } }));
  }
}

export function answerWithReply(
  service: Service,
  asked: PendingRequest,
  response: ServerResponse,
): Promise<HttpResponse> {
  const waiting = new AbortController();
  const giveUp = () => waiting.abort();
  response.on('close', giveUp);
  service.stopping.addEventListener('abort', giveUp, { signal: waiting.signal });
  if (response.closed || service.stopping.aborted) giveUp();
  return outcomeOf(service, asked, waiting.signal);
}

/** Whether `url` is under `prefix`. Parsed URLs are compared, so a look-alike host or `..` cannot pass. */
function isUnder(url: URL, prefix: URL): boolean {
  const isPlain = !url.username && !url.password && !/%2f|%5c|\.\.;/i.test(url.pathname);
  return isPlain && url.origin === prefix.origin && `${url.pathname}/`.startsWith(prefix.pathname.replace(/\/?$/, '/'));
}

export function callbackUrl({ policy, counts }: Service, text: string): URL {
  const url = webhookUrl(text);
  if (!policy.callbackPrefixes.some((prefix) => isUnder(url, prefix))) {
    throw new EvtError('denied', 'Replies may not be posted to that URL', {
      hint: "The server's operator allows a prefix with --allow-callback.",
    });
  }
  if (counts.callbacks >= MAX_CALLBACKS) throw new EvtError('unreachable', 'Too many callbacks are waiting');
  return url;
}

export function postReplyLater(service: Service, asked: PendingRequest, url: URL): void {
  const { counts, stopping } = service;
  const post = async () => {
    const answer = await outcomeOf(service, { ...asked, timeoutMs: asked.timeoutMs ?? CALLBACK_WAIT_MS }, stopping);
    const headers = replyHeaders(asked, answer);
    let problem = '';
    for (const delayMs of CALLBACK_DELAYS_MS) {
      await sleep(delayMs, stopping);
      // A stopping server still makes one short attempt, so that the sender is not left waiting.
      const signal = AbortSignal.timeout(stopping.aborted ? 1000 : CALLBACK_TRY_MS);
      try {
        const { status } = await postWebhook(url, headers, Buffer.from(answer.body ?? ''), { signal, keptBytes: 0 });
        if (status >= 200 && status < 300) return;
        problem = `it answered ${status}`;
      } catch (error) {
        problem = messageOf(error);
      }
      if (stopping.aborted) break;
    }
    throw new EvtError('failed', `The reply to ${asked.type} ${asked.id} was not posted to ${url.origin}: ${problem}`);
  };
  counts.callbacks++;
  service.track(post().finally(() => counts.callbacks--));
}

/** Builds the reply's binary-mode CloudEvent headers. `ce-status` is the status that `?wait` would have returned. */
function replyHeaders(
  { id, correlationId = id }: PendingRequest,
  { status, body }: HttpResponse,
): Record<string, string> {
  const contentType = body === undefined ? undefined : 'application/json';
  const reply = buildEvent({ type: 'evt.reply', contentType, correlationId, causationId: id, extensions: { status } });
  return headersOfEvent(new StoredEvent(reply.bytes));
}
