// evt's own brokers hold events, whose binary payloads are decoded only for a user who names a decoder or a registry.
import type { Broker } from '../broker/broker.js';
import type { DeadLetters, Letter } from '../broker/dead-letters.js';
import type { Page, Reader } from '../broker/log.js';
import { payloadMember } from '../events/build.js';
import { eventsOf, linesOf, StoredEvent } from '../events/stored-event.js';
import { UNDECODED_MARK } from '../events/undecoded.js';
import { jsonOrUndefined } from '../json/compact.js';
import { type Member, objectOf } from '../json/members.js';
import type { BodyDecoder } from './body-decoder.js';
import { checkEditedData } from './edit.js';
import { dataBytes, isData, membersOf } from './encode-edit.js';
import type { Message } from './message.js';

export function messageOfPayload(event: StoredEvent): Message {
  const { id, type } = event;
  const body = Buffer.from(event.text('data_base64') ?? '', 'base64');
  const contentEncoding = event.text('contentencoding');
  const properties = contentEncoding === undefined ? undefined : { contentEncoding };
  return {
    route: type,
    headers: [],
    properties,
    body,
    id,
    source: '',
    type,
    contentType: event.text('datacontenttype'),
  };
}

/** Returns the event with another payload. `attributes` replace those of the same name, and undefined removes one. */
export function withPayload(
  event: StoredEvent,
  payload: string,
  attributes: Record<string, string | undefined>,
): StoredEvent {
  const kept = membersOf(event.json).filter(([name]) => !isData(name) && !Object.hasOwn(attributes, name));
  const added = Object.entries(attributes).flatMap(([name, value]): Member[] =>
    value === undefined ? [] : [[name, JSON.stringify(value)]],
  );
  return StoredEvent.of(`${objectOf([...kept, ...added]).slice(0, -1)}${payload}}`);
}

function eventOfShown(event: StoredEvent, { decoding, body = Buffer.alloc(0) }: Message): StoredEvent {
  if (!decoding) return event;
  const json = decoding.isJson ? jsonOrUndefined(body) : undefined;
  return withPayload(event, payloadMember(json === undefined ? { bytes: body } : { json }), {
    datacontenttype: json === undefined ? event.text('datacontenttype') : 'application/json',
    [UNDECODED_MARK]: decoding.problem,
  });
}

/** Returns the event with its binary payload decoded, or the same event if it has none. */
export async function decodePayload(event: StoredEvent, decoder: BodyDecoder): Promise<StoredEvent> {
  return eventOfShown(event, await decoder.decode(messageOfPayload(event), {}));
}

/** Gives an edited event its data in the form that `stored` has. Throws if the data would not read as it was written. */
export async function encodePayload(
  edited: StoredEvent,
  stored: StoredEvent,
  decoder: BodyDecoder,
): Promise<StoredEvent> {
  const shown = await decoder.decode(messageOfPayload(stored), {});
  const { body } = await decoder.encode({ ...shown, body: dataBytes(edited, true) }, shown);
  const attributes = { datacontenttype: stored.text('datacontenttype'), [UNDECODED_MARK]: undefined };
  const encoded = withPayload(edited, payloadMember({ bytes: body as Buffer }), attributes);
  checkEditedData(edited, await decodePayload(encoded, decoder));
  return encoded;
}

/** Yields the events decoded, in parts if their payloads expand greatly. */
async function* decodedParts(events: StoredEvent[], decoder: BodyDecoder): AsyncGenerator<StoredEvent[]> {
  const part: StoredEvent[] = [];
  let next = 0;
  const add = (shown: Message) => part.push(eventOfShown(events[next++] as StoredEvent, shown));
  for await (const _ of decoder.each(events.map(messageOfPayload), {}, add)) yield part.splice(0);
  yield part;
}

function decodingReader(reader: Reader, decoder: BodyDecoder): Reader {
  async function* decoded(pages: AsyncIterable<Page>, isBackward: boolean | undefined): AsyncGenerator<Page> {
    for await (const page of pages) {
      let done = 0;
      const parts: Page[] = [];
      for await (const events of decodedParts(eventsOf(page.lines), decoder)) {
        const [meta, messages] = [
          page.meta?.slice(done, done + events.length),
          page.messages?.slice(done, done + events.length),
        ];
        done += events.length;
        const notice = done === events.length ? page.notice : undefined;
        const part = {
          ...page,
          lines: linesOf(events),
          count: events.length,
          meta,
          messages,
          notice,
          hasUndecoded: true,
        };
        if (isBackward) parts.unshift(part);
        else yield part;
      }
      yield* parts;
    }
  }
  return {
    ...reader,
    async open(query, limit, signal) {
      await decoder.prepare();
      const pages = await reader.open(query, limit, signal);
      // A recording must hold the payloads as they are stored.
      return query.messages === 'whole' ? pages : decoded(pages, query.backward);
    },
  };
}

function decodingLetters(letters: DeadLetters, decoder: BodyDecoder): DeadLetters {
  async function decoded(letter: Letter): Promise<Letter> {
    const { json } = letter;
    const shown = json && (await decodePayload(StoredEvent.of(json), decoder)).json;
    return shown === json ? letter : { ...letter, json: shown, storedJson: json };
  }
  const { get } = letters;
  return {
    ...letters,
    async *scan(scope, limit, signal) {
      await decoder.prepare();
      for await (const page of letters.scan(scope, limit, signal)) yield await Promise.all(page.map(decoded));
    },
    ...(get && {
      async get(id) {
        const [letter] = await Promise.all([get.call(letters, id), decoder.prepare()]);
        return letter && decoded(letter);
      },
    }),
  };
}

/** Shows a broker's events and dead letters with their binary payloads decoded. Handlers still get the bytes. */
export function withDecodedPayloads(broker: Broker, decoder: BodyDecoder): Broker {
  const { reader, deadLetters } = broker;
  return {
    ...broker,
    decoder,
    ...(reader && { reader: decodingReader(reader, decoder) }),
    ...(deadLetters && { deadLetters: decodingLetters(deadLetters, decoder) }),
    close: () => broker.close().finally(() => decoder.close()),
  };
}
