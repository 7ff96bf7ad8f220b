import { createHash, randomBytes } from 'node:crypto';

const TRACEPARENT = /^[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}$/;

/** Extracts the W3C trace id from an id or a `traceparent`. Any other text is hashed into a trace id. */
export function traceIdOf(text: string): string {
  const plain = TRACEPARENT.exec(text)?.[1] ?? text.replaceAll('-', '').toLowerCase();
  return /^[0-9a-f]{32}$/.test(plain) ? plain : createHash('sha256').update(text).digest('hex').slice(0, 32);
}

export function traceparentOf(text: string): string {
  return TRACEPARENT.test(text) ? text : `00-${traceIdOf(text)}-${randomBytes(8).toString('hex')}-01`;
}
