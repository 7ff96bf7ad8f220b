// A recorded event as a CloudEvent, and back. The data is the event's data; other attributes travel in its metadata.
import { createHash } from 'node:crypto';
import { isJsonContent } from '../../core/events/build.js';
import type { AttributeValue } from '../../core/events/cloud-event.js';
import { bodyOfEvent, eventOfMessage, structuredEvent } from '../../core/events/foreign.js';
import { DEFAULT_SOURCE, type PreparedEvent } from '../../core/events/prepare.js';
import { StoredEvent } from '../../core/events/stored-event.js';
import { OPEN_OBJECT } from '../../core/json/characters.js';
import { compactJson } from '../../core/json/compact.js';
import { setValue } from '../../core/json/edit.js';
import { stringAt } from '../../core/json/navigate.js';
import { extensionsOf } from '../operated/extensions.js';
import type { Proposed, Recorded } from './wire.js';

/** The source of an event that names none. */
const SOURCE = '/kurrentdb';
const UUID = /^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
/** The server's projections know these two by their own names. */
const NATIVE_NAMES = new Map([
  ['correlationid', '$correlationId'],
  ['causationid', '$causationId'],
]);
const OUTSIDE_METADATA = ['type', 'stream', 'data', 'data_base64'];

/** Each member's name and JSON text, if the bytes are a JSON object. */
function membersOf(json: Buffer): [name: string, text: string][] | undefined {
  try {
    const { bytes, scan, offset } = compactJson(json);
    if (bytes[0] !== OPEN_OBJECT) return undefined;
    const members: [string, string][] = [];
    for (let at = 0; at < scan.members.length; at += 3) {
      const [name, start, end] = scan.members.slice(at, at + 3).map((place) => place - offset);
      members.push([stringAt(bytes, name as number), bytes.toString('utf8', start, end)]);
    }
    return members;
  } catch {
    return undefined;
  }
}

/** What no attribute can hold, such as an object or a large number, is shown as its JSON text. */
function attributeOf(text: string): AttributeValue {
  const isPlain = /^(?:"|true|false)/.test(text) || String(Number(text) | 0) === text;
  return isPlain ? JSON.parse(text) : text;
}

export function metadataOf({ metadata }: Recorded): Map<string, AttributeValue> {
  if (metadata.length === 0) return new Map();
  const members = membersOf(metadata);
  if (!members) return new Map([['metadatabase64', metadata.toString('base64')]]);
  const values = members.flatMap(([name, text]): [string, AttributeValue][] =>
    text === 'null' ? [] : [[name, attributeOf(text)]],
  );
  const has = (wanted: string) => values.some(([name, value]) => name === wanted && typeof value === 'string');
  if (!['specversion', 'id', 'source'].every(has)) return new Map(extensionsOf(values));
  return new Map(values.map(([name, value]) => [name.startsWith('$') ? name.slice(1).toLowerCase() : name, value]));
}

export function eventOfRecorded(recorded: Recorded): StoredEvent {
  const { id, type, stream, data, isJson, createdAt } = recorded;
  const attributes = metadataOf(recorded).set('type', type).set('stream', stream);
  const isWhole = attributes.has('specversion');
  const structured = isWhole ? undefined : structuredEvent(data);
  if (structured) return StoredEvent.of(setValue(structured.json, ['stream'], JSON.stringify(stream)));
  const message = { body: data, id, source: SOURCE, type, time: createdAt, attributes };
  if (!isWhole)
    return eventOfMessage({ ...message, contentType: isJson ? 'application/json' : 'application/octet-stream' });
  const contentType = attributes.get('datacontenttype')?.toString() ?? 'application/json';
  if (isJson || data.length === 0 || !isJsonContent(contentType)) return eventOfMessage(message);
  // It went in as bytes, and must not come out as JSON because the bytes happen to parse.
  const { json } = eventOfMessage({ ...message, body: Buffer.alloc(0) });
  return StoredEvent.of(setValue(json, ['data_base64'], `"${data.toString('base64')}"`));
}

/** The server tells repeats by a UUID alone, so any other pair of source and id always gives the same one. */
function uuidOf({ id, source }: PreparedEvent): string {
  if (UUID.test(id) && (source === DEFAULT_SOURCE || source === SOURCE)) return id;
  const hex = createHash('sha256')
    .update(JSON.stringify([source, id]))
    .digest('hex');
  return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-8$3-8$4-$5');
}

export function proposedOf(prepared: PreparedEvent): Proposed {
  const event = new StoredEvent(prepared.bytes);
  const members = (membersOf(prepared.bytes) ?? [])
    .filter(([name]) => !OUTSIDE_METADATA.includes(name))
    .map(([name, text]) => `${JSON.stringify(NATIVE_NAMES.get(name) ?? name)}:${text}`);
  return {
    id: uuidOf(prepared),
    type: prepared.type,
    isJson: event.dataJson !== undefined && isJsonContent(event.text('datacontenttype') ?? 'application/json'),
    data: bodyOfEvent(event),
    metadata: Buffer.from(`{${members.join(',')}}`),
  };
}
