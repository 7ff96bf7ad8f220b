import { HEADER_PREFIX } from '../../../core/events/headers.js';
import type { Binding, Header, Message } from '../../../core/messages/message.js';
import type { Message as WireMessage } from '../wire/message.js';

/** These headers instruct the server, for example to drop a duplicate or to erase a subject. */
const SERVER_HEADER = /^nats-/i;

export const NATS_BINDING: Binding = {
  broker: 'nats',
  attributesIn: (headers) =>
    headers.map(({ name, value }) => {
      const lower = String(name).toLowerCase();
      return lower.startsWith(HEADER_PREFIX) && value.length > 0 ? lower.slice(HEADER_PREFIX.length) : undefined;
    }),
  headerFor: (attribute) => HEADER_PREFIX + attribute,
  percentEncoded: true,
};

/** A received header keeps its original line, so that a replay preserves the spacing. */
type HeaderLine = Header & { line?: string };

function headersOf({ headerText }: WireMessage): HeaderLine[] {
  return headerText
    .split('\r\n')
    .slice(1)
    .flatMap((line) => {
      const [, name, value] = /^([^:]+):[ \t]*(.*?)[ \t]*$/s.exec(line) ?? [];
      return name ? [{ name: Buffer.from(name, 'latin1'), value: Buffer.from(value as string, 'latin1'), line }] : [];
    });
}

export function messageOf(wire: WireMessage, stream: string, subject = wire.subject): Message {
  const headers = wire.bodyStart === wire.start ? [] : headersOf(wire);
  const header = (wanted: string) =>
    headers.find(({ name }) => String(name).toLowerCase() === wanted)?.value.toString();
  return {
    route: subject,
    headers,
    body: wire.body,
    id: header('nats-msg-id') || (wire.seq === 0 ? crypto.randomUUID() : String(wire.seq)),
    source: `/nats/${encodeURIComponent(stream)}`,
    type: subject,
    time: wire.time,
    contentType: header('content-type') || undefined,
  };
}

export function headerLinesOf(headers: readonly HeaderLine[]): string {
  return headers
    .map(({ name, value, line }) => `${line ?? `${name.toString('latin1')}: ${value.toString('latin1')}`}\r\n`)
    .filter((line) => !SERVER_HEADER.test(line))
    .join('');
}
