// An event as a message in the log, and back.
import type { Meta } from '../../../core/broker/log.js';
import type { Handling, PreparedEvent } from '../../../core/events/prepare.js';
import { StoredEvent } from '../../../core/events/stored-event.js';
import { NEWLINE } from '../../../core/json/characters.js';
import { eventOf } from '../others/events.js';
import type { Message } from '../wire/message.js';
import { STREAMS, tokenOf } from './layout.js';

/** The most that an event's headers can take of `max_payload`. */
export const HEADER_ROOM = 2048;

export interface Beside extends Handling {
  /** In its stream. */
  version?: number | undefined;
}

// The id comes last, so a message that begins with it has nothing beside it.
const ID = 'Nats-Msg-Id: evt ';
const BESIDE = 'Evt-Beside';
const PLAIN_START = Buffer.from(`NATS/1.0\r\n${ID}`);

export function idOf({ source, id }: PreparedEvent): string {
  return `${tokenOf(source)} ${tokenOf(id)}`;
}

export function headersOf(event: PreparedEvent, version?: number): string {
  const { delayMs, depth, wantsReply } = event.handling ?? {};
  const id = `${ID}${idOf(event)}\r\n`;
  if (!delayMs && !depth && !wantsReply && version === undefined) return id;
  return `${BESIDE}: ${JSON.stringify({ delayMs, depth, wantsReply, version })}\r\n${id}`;
}

export function hasId(message: Message, event: PreparedEvent): boolean {
  return message.headerText.includes(`${ID}${idOf(event)}\r\n`);
}

function isPlain({ bytes, bodyStart }: Message): boolean {
  if (bodyStart < PLAIN_START.length) return false;
  for (let at = 10; at < PLAIN_START.length; at++) if (bytes[at] !== PLAIN_START[at]) return false;
  return true;
}

export function besideOf(message: Message): Beside {
  return isPlain(message) ? {} : (JSON.parse(message.header(BESIDE) ?? '{}') as Beside);
}

/** Another program may publish to evt's subjects too, and what it sends has had no check. */
export function storedEvent(message: Message): StoredEvent {
  const isOurs = isPlain(message) || message.headerText.includes(`\r\n${ID}`);
  return isOurs ? new StoredEvent(message.body) : eventOf(message, STREAMS.log.name, typeOfStray(message.subject));
}

function typeOfStray(subject: string): string {
  return subject.split('.').slice(3).join('.') || subject;
}

export function linesOfEntries(messages: readonly Message[]): Buffer {
  let size = 0;
  const bodies = messages.map((message) => {
    const body = isPlain(message) ? message.bytes.subarray(message.bodyStart) : storedEvent(message).bytes;
    size += body.length + 1;
    return body;
  });
  const lines = Buffer.allocUnsafe(size);
  let at = 0;
  for (const body of bodies) {
    lines.set(body, at);
    at += body.length;
    lines[at++] = NEWLINE;
  }
  return lines;
}

export function metaOf(message: Message): Meta {
  return { position: String(message.seq), receivedAt: message.time, streamVersion: besideOf(message).version };
}
