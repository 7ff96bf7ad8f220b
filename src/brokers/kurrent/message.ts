// Converts between KurrentDB events and evt's messages. Attributes other than the type travel in the metadata.
import { createHash } from 'node:crypto';
import { isJsonContent } from '../../core/events/build.js';
import type { AttributeValue } from '../../core/events/cloud-event.js';
import { DEFAULT_SOURCE, type PreparedEvent } from '../../core/events/prepare.js';
import { StoredEvent } from '../../core/events/stored-event.js';
import { jsonOrUndefined } from '../../core/json/compact.js';
import { memberList } from '../../core/json/members.js';
import { bodyOfEvent } from '../../core/messages/event-json.js';
import { type Binding, type Header, type Message, textHeader } from '../../core/messages/message.js';
import { extensionName } from '../foreign/extension-names.js';
import type { Proposed, Recorded } from './grpc-calls.js';

const SOURCE = '/kurrentdb';
const UUID = /^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
/** The metadata keys in which the server's projections expect the correlation and causation ids. */
const NATIVE_NAMES = new Map([
  ['correlationid', '$correlationId'],
  ['causationid', '$causationId'],
]);
const OUTSIDE_METADATA = ['type', 'stream', 'data', 'data_base64'];

/** Converts a metadata value to an attribute. Anything but a string, boolean or 32-bit integer stays JSON text. */
function attributeOf(text: string): AttributeValue {
  const isPlain = /^(?:"|true|false)/.test(text) || String(Number(text) | 0) === text;
  return isPlain ? JSON.parse(text) : text;
}

export function metadataOf({ metadata }: Recorded): Header[] {
  if (metadata.length === 0) return [];
  const members = memberList(Buffer.from(jsonOrUndefined(metadata) ?? ''));
  if (!members) return [{ name: Buffer.from('metadatabase64'), value: metadata, decoded: metadata.toString('base64') }];
  return members
    .filter(([, json]) => json !== 'null')
    .map(([name, json]) => ({ ...textHeader(name, json), decoded: attributeOf(json) }));
}

const textIn = (headers: readonly Header[], wanted: string) =>
  headers.find(({ name, decoded }) => String(name) === wanted && typeof decoded === 'string')?.decoded as
    | string
    | undefined;

const isCloudEvent = (headers: readonly Header[]) =>
  ['specversion', 'id', 'source'].every((name) => textIn(headers, name) !== undefined);

export const KURRENT_BINDING: Binding = {
  broker: 'kurrentdb',
  attributesIn(headers) {
    const names = headers.map(({ name }) => String(name));
    if (!isCloudEvent(headers)) return names.map(extensionName);
    return names.map((name) =>
      name === 'type' ? undefined : name.startsWith('$') ? name.slice(1).toLowerCase() : name,
    );
  },
  headerFor: (attribute) => NATIVE_NAMES.get(attribute) ?? attribute,
  keyAttribute: 'stream',
};

export function messageOf(recorded: Recorded): Message {
  const { id, type, stream, data, isJson, createdAt } = recorded;
  const headers = metadataOf(recorded);
  const implied = isJson ? 'application/json' : 'application/octet-stream';
  return {
    ...{ route: type, key: stream, headers, body: data, isBinary: !isJson },
    ...{
      id,
      source: SOURCE,
      type: type || 'event',
      time: createdAt,
      contentType: isCloudEvent(headers) ? undefined : implied,
    },
  };
}

/** Returns the UUID by which the server deduplicates: the event's own id if usable, else a hash of source and id. */
function uuidOf({ id, source }: PreparedEvent): string {
  if (UUID.test(id) && (source === DEFAULT_SOURCE || source === SOURCE)) return id;
  const hex = createHash('sha256')
    .update(JSON.stringify([source, id]))
    .digest('hex');
  return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-8$3-8$4-$5');
}

export function proposedOf(prepared: PreparedEvent): Proposed {
  const event = new StoredEvent(prepared.bytes);
  const members = (memberList(prepared.bytes) ?? [])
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
