// Checks the origin and the key of a caller. HTTP requests and WebSocket handshakes get the same checks.
import type { IncomingMessage } from 'node:http';
import { isLoopback } from '../brokers/remote/address.js';
import { EvtError, invalid, quoted } from '../core/errors.js';
import { httpError } from './http/response.js';
import { ANONYMOUS, type Caller } from './keys.js';
import type { Policy, Service } from './service.js';

const parsedUrl = (url: string) => (URL.canParse(url) ? new URL(url) : undefined);

export function urlOf({ url = '/' }: IncomingMessage): URL {
  const parsed = parsedUrl(url.startsWith('/') ? `http://evt${url}` : url);
  if (!parsed) throw invalid('The request has no valid path');
  return parsed;
}

/** Returns the request's origin if the policy lists it. A request from any other web page is refused. */
export function checkOrigin({ origins }: Policy, { headers }: IncomingMessage): string | undefined {
  const { origin, host, authorization } = headers;
  if (origin === undefined || origins.includes(origin)) return origin;
  // Some non-browser WebSocket clients send the server's own address as their Origin.
  if (authorization !== undefined && host !== undefined && parsedUrl(origin)?.host === host) return undefined;
  throw new EvtError('denied', `Pages from ${quoted(origin)} may not call this server`, {
    hint: 'List the origin with --allow-origin.',
  });
}

export function callerOf({ keys, policy }: Service, { headers }: IncomingMessage): Caller {
  const { authorization, host } = headers;
  // Check Host too: a page that rebinds its DNS name to 127.0.0.1 can reach this server without sending Origin.
  const isRebound = policy.localOnly && !isLoopback(parsedUrl(`http://${host}`)?.hostname ?? '');
  if (authorization === undefined && policy.anonymousRead && !isRebound) return ANONYMOUS;
  const secret = /^Bearer +(\S+)$/i.exec(authorization ?? '')?.[1];
  const caller = secret === undefined ? undefined : keys.find(secret);
  if (caller) return caller;
  const problem = secret === undefined ? 'A key is needed' : 'The key is not known';
  throw httpError(401, 'denied', problem, 'Send the header "Authorization: Bearer KEY".');
}
