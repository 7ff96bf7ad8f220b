import { type IncomingHttpHeaders, type IncomingMessage, request as requestHttp } from 'node:http';
import { request as requestHttps } from 'node:https';
import { EvtError, invalid } from '../errors.js';

const CONNECT_MS = 3000;

export interface WebhookAnswer {
  status: number;
  headers: IncomingHttpHeaders;
  /** The start of the response body. A length over `keptBytes` means that the body may have been cut short. */
  body: Buffer;
}

export interface PostOptions {
  signal: AbortSignal;
  keptBytes: number;
}

/** Parses an HTTP or HTTPS URL. The error never quotes the URL, as a webhook's path is often its secret. */
export function webhookUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === 'http:' || url?.protocol === 'https:') return url;
  throw invalid('That is not an http:// or https:// URL', 'Write it like https://example.com/events');
}

/** Posts without following redirects. An `unreachable` error guarantees that the webhook never saw the request. */
export function postWebhook(
  url: URL,
  headers: Record<string, string | string[]>,
  body: Buffer,
  { signal, keptBytes }: PostOptions,
): Promise<WebhookAnswer> {
  return new Promise((resolve, reject) => {
    const isSecure = url.protocol === 'https:';
    const request = (isSecure ? requestHttps : requestHttp)(url, { method: 'POST', headers, signal });
    let stage: 'connecting' | 'sent' | 'answered' = 'connecting';
    const timer = setTimeout(() => request.destroy(new Error('it does not answer')), CONNECT_MS);
    const connected = () => {
      stage = 'sent';
      clearTimeout(timer);
    };
    request
      .on('socket', (socket) =>
        request.reusedSocket ? connected() : socket.once(isSecure ? 'secureConnect' : 'connect', connected),
      )
      .on('response', (response) => {
        stage = 'answered';
        resolve(readAnswer(response, keptBytes));
      })
      .on('error', ({ code, message }: NodeJS.ErrnoException) => {
        clearTimeout(timer);
        const why = code === 'ECONNREFUSED' ? 'nothing is listening there' : message || code;
        if (stage === 'answered') return;
        if (stage === 'connecting') reject(new EvtError('unreachable', `Cannot reach ${url.origin}: ${why}`));
        // The request is sent again if the server closed an idle keep-alive connection just as it was reused.
        else if (request.reusedSocket && (code === 'ECONNRESET' || code === 'EPIPE'))
          resolve(postWebhook(url, headers, body, { signal, keptBytes }));
        else reject(new EvtError('failed', `${url.origin} gave no answer: ${why}`));
      })
      .end(body);
  });
}

async function readAnswer(response: IncomingMessage, keptBytes: number): Promise<WebhookAnswer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > keptBytes) break;
  }
  return { status: response.statusCode as number, headers: response.headers, body: Buffer.concat(chunks) };
}
