// The JSON form of a native message, which listings and filters see as `message`.
import { isUtf8 } from 'node:buffer';
import { invalid } from '../errors.js';
import { escapeBytes, unescapeBytes } from '../escaped-bytes.js';
import { compactJson } from '../json/compact.js';
import { memberList, objectOf, textOfJson } from '../json/members.js';
import { RawJson, stringifyRecord } from '../json/values.js';
import { isoTime } from '../time/instants.js';
import { jsonOf } from './event-json.js';
import { bodyFieldIn, bodyOf } from './fields.js';
import { type Binding, decodedText, type Header, type Message } from './message.js';
import { SNS_ENVELOPE, snsMembersOf } from './sns.js';

/** An `outline` is for reading. A `whole` record also has the body, and all else that rebuilding the message needs. */
export type MessageDetail = 'outline' | 'whole';

// biome-ignore lint/suspicious/noControlCharactersInRegex: text with control characters is taken for bytes
const CONTROL = /[\x00-\x08\x0b\x0c\x0e-\x1f]/;

function textOf(bytes: Buffer): string | undefined {
  const text = isUtf8(bytes) ? bytes.toString() : undefined;
  return text === undefined || CONTROL.test(text) ? undefined : text;
}

function bytesJson(bytes: Buffer): string {
  return JSON.stringify(textOf(bytes) ?? { base64: bytes.toString('base64') });
}

function valueJson(header: Header): string {
  const text = decodedText(header);
  return text === undefined ? bytesJson(header.value) : JSON.stringify(text);
}

/** Returns the headers by name, and whether that form gives them all back, with their types and in their order. */
function headersByName(headers: readonly Header[]): { json: string; isExact: boolean } {
  const values = new Map<string, string[]>();
  let previous: string | undefined;
  let isExact = true;
  for (const header of headers) {
    const name = escapeBytes(header.name);
    const list = values.get(name) ?? [];
    isExact &&= header.type === undefined && header.decoded === undefined && (list.length === 0 || name === previous);
    values.set(name, list);
    list.push(valueJson(header));
    previous = name;
  }
  const json = objectOf(Array.from(values, ([name, list]) => [name, list.length > 1 ? `[${list}]` : String(list)]));
  return { json, isExact };
}

/** A text header appears by its name alone, since `headers` has its value. */
function wireHeaderOf({ name, value, type, decoded }: Header): unknown {
  if (type === undefined && decoded === undefined) return escapeBytes(name);
  return { name: escapeBytes(name), type, decoded, base64: value.toString('base64') };
}

function formatOf(shown: Message): string {
  const { layers = [], problem, isEnvelope } = shown.decoding ?? {};
  const formats = layers.flatMap(({ codec, body }) =>
    codec.kind === 'format' ? (codec.nameFor?.(body) ?? codec.name) : [],
  );
  if (isEnvelope) formats.push('eventbridge');
  if (formats.length > 0) return formats.join(', ');
  if (bodyFieldIn(shown) === -1) return 'fields';
  const body = bodyOf(shown);
  return problem !== undefined ? 'bytes' : jsonOf(body) ? 'json' : textOf(body) === undefined ? 'bytes' : 'text';
}

/** A record holds its event's checksum, which tells whether a person has since changed the event or the message. */
export function checksumOf(eventJson: string | Buffer): string {
  // Every tail imports this file, and loading the module at the top would slow its start.
  const { createHash } = process.getBuiltinModule('node:crypto');
  return createHash('sha256').update(eventJson).digest('hex').slice(0, 12);
}

/**
 * `shown` is a message as `BodyDecoder` returned it. The record describes the message as the broker has it.
 * `eventJson` is the event that is written beside a whole record.
 */
export function messageRecord(
  shown: Message,
  { broker }: Binding,
  detail: MessageDetail,
  eventJson?: string | Buffer,
): string {
  const { native = shown, layers = [], problem } = shown.decoding ?? {};
  const { route, key = null, properties = {}, body, id, source, type, time, contentType, isBinary } = native;
  const headers = headersByName(native.headers);
  const sns = layers.find(({ codec }) => codec === SNS_ENVELOPE);
  const bodyField = native.headers[bodyFieldIn(shown) ?? -1]?.name;
  const encodings = layers.flatMap(({ codec }) => (codec.kind === 'compression' ? codec.name : []));
  const raw = native.rawHeaders;
  return stringifyRecord({
    broker,
    exchange: native.exchange,
    route,
    key,
    headers: new RawJson(headers.json),
    properties,
    encoding: encodings.reverse().join(', ') || null,
    format: formatOf(shown),
    problem,
    envelope: sns && new RawJson(snsMembersOf(sns.body)),
    bodyField: bodyField && escapeBytes(bodyField),
    ...(detail === 'whole' && {
      body: body && new RawJson(bytesJson(body)),
      wireHeaders: headers.isExact ? undefined : native.headers.map(wireHeaderOf),
      rawHeaders:
        raw && (raw.headers === native.headers || raw.bytes.length === 0)
          ? new RawJson(bytesJson(raw.bytes))
          : undefined,
      defaults: { id, source, type, time: time === undefined ? time : isoTime(time), contentType, isBinary },
      checksum: eventJson && checksumOf(eventJson),
    }),
  });
}

/** Cuts a whole record down to its outline. */
export function outlineOfRecord(json: string): string {
  const members = memberList(Buffer.from(json)) ?? [];
  return objectOf(
    members.filter(([name]) => !['body', 'wireHeaders', 'rawHeaders', 'defaults', 'checksum'].includes(name)),
  );
}

/** Returns as much of a stored record as a reader has asked for. */
export function recordWithDetail(json: string | null | undefined, detail: MessageDetail | undefined) {
  if (!json || !detail) return undefined;
  return detail === 'whole' ? json : outlineOfRecord(json);
}

function wrong(name: string, what: string) {
  return invalid(`"message.${name}" must be ${what}`, 'Give what evt tail -o message or evt dlq export wrote.');
}

function bytesOfJson(json: string, name: string): Buffer {
  if (name === 'body' && !/^["{]/.test(json)) throw wrong(name, 'text or {"base64": TEXT}');
  if (!json.startsWith('{')) return Buffer.from(textOfJson(json));
  const { base64 } = JSON.parse(json) as { base64?: unknown };
  if (typeof base64 === 'string' && /^[\w+/-]*={0,2}$/.test(base64)) return Buffer.from(base64, 'base64');
  throw wrong(name, 'text or {"base64": TEXT}');
}

/** `headers` decides the values, as a person may have edited it. `wireHeaders` adds the order and the types. */
function headersOfRecord(byName: string, wire: unknown[]): Header[] {
  const values = new Map<string, string[]>();
  for (const [name, json] of memberList(Buffer.from(byName)) ?? [])
    values.set(name, json.startsWith('[') ? (JSON.parse(json) as unknown[]).map((one) => JSON.stringify(one)) : [json]);
  const headerOf = (name: string, json: string) => ({ name: unescapeBytes(name), value: bytesOfJson(json, 'headers') });
  const ordered = wire.flatMap((entry): Header | [] => {
    const {
      name = String(entry),
      type,
      decoded,
      base64,
    } = Object(entry) as Omit<Header, 'name'> & Record<string, string>;
    const json = values.get(name)?.shift();
    if (json === undefined) return [];
    const exact = { name: unescapeBytes(name), value: Buffer.from(String(base64), 'base64'), type, decoded };
    return base64 !== undefined && valueJson(exact) === JSON.stringify(JSON.parse(json)) ? exact : headerOf(name, json);
  });
  return [...ordered, ...[...values].flatMap(([name, list]) => list.map((json) => headerOf(name, json)))];
}

/** Throws unless the JSON has the members that every record has, whether it is an outline or whole. */
export function checkRecord(json: string): void {
  checkedMembers(json);
}

function checkedMembers(json: string): Map<string, string> {
  const members = new Map(memberList(compactJson(json).bytes) ?? []);
  if (!members.get('route')?.startsWith('"')) throw wrong('route', 'text');
  if (members.get('headers')?.startsWith('{') === false) throw wrong('headers', 'an object');
  return members;
}

/** Rebuilds a message from a whole record, which may have been through an editor. `broker` is its kind of broker. */
export function messageOfRecord(json: string): Message & { broker: string | undefined } {
  const members = checkedMembers(json);
  const { broker, exchange, route, key, properties, wireHeaders, bodyField, defaults } = Object(
    JSON.parse(json),
  ) as Record<string, unknown>;
  const { id, source, type, time, contentType, isBinary } = Object(defaults) as Record<string, string | undefined>;
  const [body, byName = '{}', raw] = ['body', 'headers', 'rawHeaders'].map((name) => members.get(name));
  if (body === undefined && broker !== 'redis') throw wrong('body', 'present');
  const textProperties = Object.entries(Object(properties)).map(([name, value]) => [name, String(value)]);
  const headers = headersOfRecord(byName, Array.isArray(wireHeaders) ? wireHeaders : []);
  const bodyAt = body === undefined ? headers.findIndex(({ name }) => escapeBytes(name) === bodyField) : -1;
  return {
    broker: typeof broker === 'string' ? broker : undefined,
    exchange: typeof exchange === 'string' ? exchange : undefined,
    route: String(route),
    key: key === null || key === undefined ? undefined : String(key),
    headers,
    rawHeaders: raw === undefined ? undefined : { bytes: bytesOfJson(raw, 'rawHeaders'), headers },
    bodyField: bodyAt === -1 ? undefined : bodyAt,
    properties: Object.fromEntries(textProperties),
    body: body === undefined ? undefined : bytesOfJson(body, 'body'),
    isBinary: isBinary ? true : undefined,
    id: String(id ?? crypto.randomUUID()),
    source: String(source ?? '/evt'),
    type: String(type ?? route),
    time: Date.parse(time ?? '') || undefined,
    contentType,
  };
}
