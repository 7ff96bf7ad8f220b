import { isUtf8 } from 'node:buffer';
import { OPEN_OBJECT } from '../json/characters.js';
import { compactJson, jsonOrUndefined } from '../json/compact.js';
import { isoTime } from '../time/instants.js';
import { isJsonContent, isTextContent, type Payload, payloadMember } from './build.js';
import type { AttributeValue } from './cloud-event.js';
import { StoredEvent } from './stored-event.js';

/** A message on another system's broker. The attributes stand in for those that it does not bring itself. */
export interface ForeignMessage {
  body: Buffer;
  id: string;
  source: string;
  /** Its subject, routing key or `detail-type`. */
  type: string;
  time?: number | undefined;
  contentType?: string | undefined;
  /** From its headers: a binary-mode CloudEvent's attributes, or extensions worth showing. */
  attributes?: Iterable<readonly [name: string, value: AttributeValue]> | undefined;
}

const REQUIRED = ['specversion', 'id', 'source', 'type'];

/** The body itself, made compact, if it is a CloudEvent. */
export function structuredEvent(body: Buffer): StoredEvent | undefined {
  if (!body.includes('"specversion"')) return undefined;
  try {
    const event = new StoredEvent(compactJson(body).bytes);
    return event.bytes[0] === OPEN_OBJECT && REQUIRED.every((name) => typeof event.attribute(name) === 'string')
      ? event
      : undefined;
  } catch {
    return undefined;
  }
}

/** A body that is not what its content type says is still shown, as text or as bytes. */
function lenientPayload(body: Buffer, contentType: string | undefined): Payload | undefined {
  if (body.length === 0) return undefined;
  const mayBeJson = contentType === undefined || isJsonContent(contentType);
  const json = mayBeJson ? jsonOrUndefined(body) : undefined;
  if (json !== undefined) return { json };
  return (mayBeJson || isTextContent(contentType)) && isUtf8(body)
    ? { json: JSON.stringify(body.toString()) }
    : { bytes: body };
}

/** Shows any message as a CloudEvent. It never fails and has no size limit, as the broker already holds the message. */
export function eventOfMessage({
  body,
  id,
  source,
  type,
  time,
  contentType,
  attributes = [],
}: ForeignMessage): StoredEvent {
  const given = new Map(attributes);
  const structured = given.has('specversion') ? undefined : structuredEvent(body);
  if (structured) return structured;
  const arrival = time === undefined || given.has('specversion') ? undefined : isoTime(time);
  const all = new Map<string, AttributeValue | undefined>([
    ...Object.entries({ specversion: '1.0', id, source, type, time: arrival, datacontenttype: contentType }),
    ...given,
  ]);
  const members = [...all].flatMap(([name, value]) =>
    value === undefined || name === 'data' || name === 'data_base64'
      ? []
      : [`${JSON.stringify(name)}:${JSON.stringify(value)}`],
  );
  return StoredEvent.of(
    `{${members.join(',')}${payloadMember(lenientPayload(body, all.get('datacontenttype')?.toString()))}}`,
  );
}

/** An event's data as a message body: the way back from `eventOfMessage`, for an edited event or a webhook. */
export function bodyOfEvent(event: StoredEvent): Buffer {
  const json = event.dataJson;
  if (json === undefined) return Buffer.from(event.text('data_base64') ?? '', 'base64');
  const isText = json.startsWith('"') && !isJsonContent(event.text('datacontenttype') ?? 'application/json');
  return Buffer.from(isText ? (JSON.parse(json) as string) : json);
}

/** The body for an edited event, in the form that the original had: a whole CloudEvent, or only its data. */
export function bodyAfterEdit(original: Buffer, edited: StoredEvent): Buffer {
  return structuredEvent(original) ? Buffer.from(edited.json) : bodyOfEvent(edited);
}
