import { eventOfMessage } from '../../../core/events/foreign.js';
import { attributesOfHeaders, HEADER_PREFIX } from '../../../core/events/headers.js';
import type { StoredEvent } from '../../../core/events/stored-event.js';
import type { Header, Message } from '../wire/message.js';

/** Any message as a CloudEvent. */
export function eventOf(message: Message, stream: string, type = message.subject): StoredEvent {
  const { headers } = message;
  const header = (name: string) => headers.find(([given]) => given.toLowerCase() === name)?.[1];
  return eventOfMessage({
    body: message.body,
    id: header('nats-msg-id') || (message.seq === 0 ? crypto.randomUUID() : String(message.seq)),
    source: `/nats/${encodeURIComponent(stream)}`,
    type,
    time: message.time,
    contentType: header('content-type') || undefined,
    attributes: attributesOf(headers),
  });
}

/** A value that is not properly encoded is shown as it is. */
function attributesOf(headers: Header[]): Header[] {
  return headers.flatMap(([name, value]): Header[] => {
    try {
      return value === '' ? [] : [...attributesOfHeaders([[name, value]])];
    } catch {
      return [[name.toLowerCase().slice(HEADER_PREFIX.length), value]];
    }
  });
}
