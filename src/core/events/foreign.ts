import { isUtf8 } from 'node:buffer';
import { CLOSE_OBJECT, OPEN_OBJECT } from '../json/characters.js';
import { type CompactJson, compactJson } from '../json/compact.js';
import { isoTime } from '../time/instants.js';
import { isJsonContent, isTextContent, payloadMember } from './build.js';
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

const REQUIRED = ['"specversion":"', '"id":"', '"source":"', '"type":"'];
/** A failed parse is slow, so a body that cannot start a JSON value is not tried. */
const JSON_STARTS = new Set(Buffer.from('{["-0123456789tfn \t\r\n\ufeff'));

function jsonOf(body: Buffer): CompactJson | undefined {
  try {
    return JSON_STARTS.has(body[0] as number) ? compactJson(body) : undefined;
  } catch {
    return undefined;
  }
}

function hasMember({ bytes, scan: { members }, offset }: CompactJson, start: string): boolean {
  for (let member = 0; member < members.length; member += 3) {
    const from = (members[member] as number) - offset;
    let same = 0;
    while (same < start.length && bytes[from + same] === start.charCodeAt(same)) same++;
    if (same === start.length) return true;
  }
  return false;
}

function isEvent(json: CompactJson): boolean {
  for (const start of REQUIRED) if (!hasMember(json, start)) return false;
  return json.bytes[0] === OPEN_OBJECT;
}

/** The body itself, made compact, if it is a CloudEvent. */
export function structuredEvent(body: Buffer): StoredEvent | undefined {
  const json = jsonOf(body);
  return json && isEvent(json) ? new StoredEvent(json.bytes) : undefined;
}

/** Neighbours in a stream mostly share all but their id and millisecond, so that text is kept ready. */
let last: { message: Omit<ForeignMessage, 'id' | 'body'>; second: number | undefined; text: string } | undefined;
const MILLISECONDS: string[] = [];

function sharedMembers({ source, type, contentType, time }: ForeignMessage): string {
  const second = time === undefined ? undefined : Math.floor(time / 1000);
  const before = last?.message;
  if (
    !last ||
    second !== last.second ||
    before?.source !== source ||
    before.type !== type ||
    before.contentType !== contentType
  ) {
    const members = JSON.stringify({
      source,
      type,
      datacontenttype: contentType,
      time: time === undefined ? undefined : isoTime(time),
    });
    // Joined, as that gives one flat string, which is quicker to copy.
    const text = [',', members.slice(1, time === undefined ? -1 : -'000Z"}'.length)].join('');
    last = { message: { source, type, contentType }, second, text };
  }
  if (time === undefined) return last.text;
  const millisecond = Math.floor(time) - (second as number) * 1000;
  MILLISECONDS[millisecond] ??= `${String(millisecond).padStart(3, '0')}Z"`;
  return last.text + MILLISECONDS[millisecond];
}

/** The event as far as its attributes go, with no closing brace. */
function openingOf(message: ForeignMessage, given: Map<string, AttributeValue> | undefined): string {
  const { id, source, type, time, contentType } = message;
  if (!given) return `{"specversion":"1.0","id":${JSON.stringify(id)}${sharedMembers(message)}`;
  const arrival = time === undefined || given.has('specversion') ? undefined : isoTime(time);
  const all = new Map<string, AttributeValue | undefined>([
    ...Object.entries({ specversion: '1.0', id, source, type, datacontenttype: contentType, time: arrival }),
    ...given,
  ]);
  const members = [...all].filter(([name, value]) => value !== undefined && name !== 'data' && name !== 'data_base64');
  return `{${members.map(([name, value]) => `${JSON.stringify(name)}:${JSON.stringify(value)}`).join(',')}`;
}

const NOTHING = Buffer.alloc(0);

/**
 * A message's event is `opening`, `json` and a closing brace or, with no opening, `json` alone. A body that is not what
 * its content type says is still shown, as text or as bytes.
 */
export function piecesOf(message: ForeignMessage): { opening: string; json: Buffer } {
  const { body, attributes } = message;
  const named = attributes && new Map(attributes);
  const given = named?.size ? named : undefined;
  const json = jsonOf(body);
  if (json && !given?.has('specversion') && isEvent(json)) return { opening: '', json: json.bytes };
  const opening = openingOf(message, given);
  const contentType = given?.get('datacontenttype')?.toString() ?? message.contentType;
  const mayBeJson = contentType === undefined || isJsonContent(contentType);
  if (json && mayBeJson) return { opening: `${opening},"data":`, json: json.bytes };
  const isText = (mayBeJson || isTextContent(contentType)) && isUtf8(body);
  const payload = isText ? { json: JSON.stringify(body.toString()) } : { bytes: body };
  return { opening: body.length === 0 ? opening : opening + payloadMember(payload), json: NOTHING };
}

/** Shows any message as a CloudEvent. It never fails and has no size limit, as the broker already holds the message. */
export function eventOfMessage(message: ForeignMessage): StoredEvent {
  const { opening, json } = piecesOf(message);
  if (opening === '') return new StoredEvent(json);
  const bytes = Buffer.allocUnsafe(Buffer.byteLength(opening) + json.length + 1);
  bytes.set(json, bytes.write(opening));
  bytes[bytes.length - 1] = CLOSE_OBJECT;
  return new StoredEvent(bytes);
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
