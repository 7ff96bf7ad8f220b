// A stream's subject transform stores a message under a different subject from the one it was published on.
import type { StreamConfig } from '@nats-io/jetstream';
import { subjectMatches } from '../wire/subjects.js';
import { acceptsSubject } from './writer.js';

const WILDCARD = /^(?:\{\{\s*wildcard\s*\(\s*(\d+)\s*\)\s*\}\}|\$(\d+))$/i;
const PARTITION = /^\{\{\s*partition\s*\(.*\)\s*\}\}$/i;

function sourceTokens(pattern: string): string[] {
  let count = 0;
  return pattern.split('.').map((token) => (token === '*' ? `$${++count}` : token));
}

function destinationTokens(pattern: string): string[] {
  return pattern.split('.').map((token) => token.replace(WILDCARD, (_, long, short) => `$${long ?? short}`));
}

/** Maps a subject from pattern `from` to pattern `to`. Returns undefined if it does not match or cannot be mapped. */
function rewrite(subject: string, from: string[], to: string[]): string | undefined {
  const isVariable = (token: string) => token === '>' || /^\$\d+$/.test(token);
  const filter = from.map((token) => (token !== '>' && (isVariable(token) || PARTITION.test(token)) ? '*' : token));
  if (!subjectMatches(filter.join('.'), subject)) return undefined;
  const tokens = subject.split('.');
  const values = new Map(
    from.map((token, index) => [token, token === '>' ? tokens.slice(index).join('.') : tokens[index]]),
  );
  const rewritten = to.map((token) =>
    isVariable(token) ? values.get(token) : token.includes('{{') ? undefined : token,
  );
  return rewritten.includes(undefined) ? undefined : rewritten.join('.');
}

/** Returns the subject that a message is stored under, or undefined if only the server can compute the subject. */
export function storedSubjectOf({ subject_transform: transform }: StreamConfig, published: string): string | undefined {
  const source = transform?.src || '>';
  if (!transform || !subjectMatches(source, published)) return published;
  return rewrite(published, sourceTokens(source), destinationTokens(transform.dest));
}

/** Returns a subject to publish on so that the stream stores the message under `stored`, if there is one. */
export function publishSubjectOf(config: StreamConfig, stored: string): string | undefined {
  const { subject_transform: transform } = config;
  const before = transform && rewrite(stored, destinationTokens(transform.dest), sourceTokens(transform.src || '>'));
  if (before && acceptsSubject(config, before)) return before;
  return acceptsSubject(config, stored) && storedSubjectOf(config, stored) === stored ? stored : undefined;
}
