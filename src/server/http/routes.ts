import type { IncomingMessage, ServerResponse } from 'node:http';
import { quoted } from '../../core/errors.js';
import { unlessAborted } from '../../core/time/waiting.js';
import { callerOf, checkOrigin, urlOf } from '../authenticate.js';
import type { Callbacks } from '../callbacks/callbacks.js';
import { assertMayRead } from '../keys.js';
import type { Service } from '../service.js';
import { postEvents } from './events.js';
import { metrics } from './metrics.js';
import { type HttpResponse, httpError, jsonResponse, refusalOf } from './response.js';

const HEALTH_MS = 2000;
const METHODS: Record<string, string[]> = {
  '/events': ['POST'],
  '/metrics': ['GET', 'HEAD'],
  '/healthz': ['GET', 'HEAD'],
};

export async function serveRequest(
  service: Service,
  callbacks: Callbacks,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const { status, headers, body } = await route(service, callbacks, request, response).catch((error: unknown) => {
    service.counts.refused++;
    return refusalOf(service.explain(error));
  });
  response.statusCode = status;
  for (const [name, value] of Object.entries(headers)) response.appendHeader(name, value);
  response.end(body);
}

async function route(
  service: Service,
  callbacks: Callbacks,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<HttpResponse> {
  const { method = '' } = request;
  const { pathname, searchParams } = urlOf(request);
  const origin = checkOrigin(service.policy, request);
  if (origin !== undefined)
    response
      .setHeader('access-control-allow-origin', origin)
      .setHeader('access-control-expose-headers', '*')
      .setHeader('vary', 'origin');
  if (origin !== undefined && method === 'OPTIONS') return preflight(request);
  const allowed = METHODS[pathname];
  if (pathname === '/healthz' && allowed?.includes(method)) return health(service);

  const caller = callerOf(service, request);
  if (!allowed)
    throw httpError(
      404,
      'not-found',
      `There is nothing at ${quoted(pathname)}`,
      'There is POST /events, GET /metrics and GET /healthz.',
    );
  if (!allowed.includes(method)) {
    response.setHeader('allow', allowed.join(', '));
    throw httpError(405, 'unsupported', `${pathname} takes ${allowed[0]}, not ${method}`);
  }
  if (pathname === '/events') return postEvents(service, callbacks, caller, { request, response, query: searchParams });
  assertMayRead(caller);
  return metrics(service, callbacks.waiting);
}

/** Answers the CORS preflight request, which a browser always sends without a key. */
function preflight({ headers }: IncomingMessage): HttpResponse {
  return {
    status: 204,
    headers: {
      'access-control-allow-methods': 'GET, POST',
      'access-control-allow-headers': headers['access-control-request-headers'] ?? '',
      'access-control-max-age': '600',
    },
  };
}

/** The health check needs no key, so it reveals only whether the broker answers. */
async function health({ broker }: Service): Promise<HttpResponse> {
  const ask = async () => {
    await (broker.reader?.head?.() ?? broker.subscriptions?.list());
    return true;
  };
  const isWell = await unlessAborted(ask(), AbortSignal.timeout(HEALTH_MS)).catch(() => false);
  return jsonResponse(isWell ? 200 : 503, JSON.stringify({ status: isWell ? 'ok' : 'unavailable' }));
}
