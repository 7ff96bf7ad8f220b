// Removes a record's found values from its native message, in the form that the message's consumers read.
import { isUtf8 } from 'node:buffer';
import { setValue } from '../json/edit.js';
import { memberList, objectOf, textOfJson } from '../json/members.js';
import { jsonOf } from '../messages/event-json.js';
import { bodyFieldIn, bodyOf } from '../messages/fields.js';
import type { Header, Message } from '../messages/message.js';
import { SNS_ENVELOPE, snsMembersOf } from '../messages/sns.js';
import { scrubAmqpValue } from './amqp-table.js';
import type { FoundValues } from './found-values.js';
import { describesBody, isFixedProperty } from './paths.js';

/** An event's data as JSON, before and after scrubbing. */
export interface DataChange {
  before: string | undefined;
  after: string | undefined;
}

/** Scrubs an event, or an envelope around one. The member that holds the data gets the scrubbed data. */
export function scrubMembers(json: string, data: DataChange, values: FoundValues): string {
  const scrubbed = (name: string, value: string) => {
    const holdsData = name === 'data' || name === 'detail';
    if (holdsData && value === data.before) return data.after as string;
    if (holdsData && value.startsWith('{')) return scrubMembers(value, data, values);
    return describesBody(name) ? value : values.inJson(value, 'label', [name]);
  };
  return objectOf((memberList(Buffer.from(json)) ?? []).map(([name, value]) => [name, scrubbed(name, value)]));
}

/** Returns a header's value as JSON. Bytes that are not text are given in base64. */
export function headerJson({ value, decoded }: Header): string {
  return JSON.stringify(decoded ?? value.toString(isUtf8(value) ? 'utf8' : 'base64'));
}

function scrubHeader(header: Header, isNamed: boolean, values: FoundValues): Header {
  const { value, type, decoded } = header;
  if (!isNamed && describesBody(String(header.name))) return header;
  const name = values.inRawName(header.name);
  const place = ['headers', String(header.name)];
  if (!isNamed && (type === 'F' || type === 'A') && decoded !== undefined) {
    const table = values.inJson(String(decoded), 'label', place);
    return { name, type, value: scrubAmqpValue(type, value, values), decoded: table };
  }
  const isBytes = !isUtf8(value) || value.includes(0);
  if (isBytes && !isNamed && decoded === undefined) return { ...header, name, value: values.inOpaque(value) };
  const before = headerJson(header);
  const after = values.inValue(before, 'label', place);
  if (after === before) return { ...header, name };
  const text = Buffer.from(textOfJson(after));
  if (decoded === undefined) return { name, value: text, type: isBytes ? undefined : type };
  // The broker's own encoding of a typed value is not known here, so the sender derives it from the new value.
  return { name, value: String(value) === before ? Buffer.from(after) : text, decoded: JSON.parse(after) };
}

/** Scrubs all of a message but the body. `isNamed` tells whether a path names a header. */
export function scrubLabels(shown: Message, isNamed: (header: Header) => boolean, values: FoundValues): Message {
  const label = (text: string, ...place: string[]) =>
    values.inText(text, 'label', place.length > 0 ? ['message', ...place] : undefined);
  const bodyField = bodyFieldIn(shown);
  const properties = Object.entries(shown.properties ?? {});
  return {
    ...shown,
    exchange: shown.exchange && label(shown.exchange, 'exchange'),
    route: label(shown.route, 'route'),
    key: shown.key && label(shown.key, 'key'),
    headers: shown.headers.map((header, index) =>
      index === bodyField || bodyField === -1 ? header : scrubHeader(header, isNamed(header), values),
    ),
    properties: Object.fromEntries(
      properties.map(([name, text]) => [name, isFixedProperty(name) ? text : label(text, 'properties', name)]),
    ),
    id: label(shown.id),
    source: label(shown.source),
    type: label(shown.type),
    time: shown.time && Date.parse(label(new Date(shown.time).toISOString())),
  };
}

/** Returns the decoded body with the scrubbed data in it. Throws if the body does not hold the event's data. */
function scrubDecodedBody(body: Buffer, data: DataChange, values: FoundValues): Buffer {
  if (body.length === 0) return body;
  if (data.before?.startsWith('"') && textOfJson(data.before) === String(body))
    return Buffer.from(textOfJson(data.after as string));
  const json = jsonOf(body)?.bytes.toString();
  if (json === undefined || (json !== data.before && !(json.startsWith('{') && json.includes(data.before ?? ''))))
    throw new Error('its format is not known');
  const scrubbed = json === data.before ? (data.after as string) : scrubMembers(json, data, values);
  return scrubbed === json ? body : Buffer.from(scrubbed);
}

/**
 * Returns the scrubbed body in the message's own format and compression. Unlike an edit, it is always encoded anew and
 * keeps nothing that the decoded body does not show, because a value could hide there.
 */
export async function scrubBody(shown: Message, data: DataChange, values: FoundValues): Promise<Buffer> {
  let body = scrubDecodedBody(bodyOf(shown), data, values);
  for (const { codec, body: original } of shown.decoding?.layers.toReversed() ?? []) {
    if (codec === SNS_ENVELOPE) {
      const envelope = values.inJson(snsMembersOf(original), 'label', ['message', 'envelope']);
      body = Buffer.from(setValue(envelope, ['Message'], JSON.stringify(String(body))));
    } else {
      body = await codec.encode(body, original, true);
      if (codec.kind === 'format' && values.remainIn(body)) throw new Error(`the value stays in its ${codec.name}`);
    }
  }
  return body;
}
