// Reads and writes a message's basic properties in wire format. Unchanged properties are copied byte for byte.
import { EvtError } from '../../core/errors.js';

const SHORT_TEXT = -1;
const LONG_TEXT = -4;

/** The properties in wire order. A positive size is fixed; a negative size is the width of a length prefix. */
const LAYOUT = Object.entries({
  contentType: SHORT_TEXT,
  contentEncoding: SHORT_TEXT,
  headers: LONG_TEXT,
  deliveryMode: 1,
  priority: 1,
  correlationId: SHORT_TEXT,
  replyTo: SHORT_TEXT,
  expiration: SHORT_TEXT,
  messageId: SHORT_TEXT,
  timestamp: 8,
  type: SHORT_TEXT,
  userId: SHORT_TEXT,
  appId: SHORT_TEXT,
  clusterId: SHORT_TEXT,
});

const VALUE_SIZES: number[] = [];
for (const [tags, size] of Object.entries({ V: 0, tbB: 1, su: 2, Iif: 4, D: 5, lLdT: 8, SxAF: LONG_TEXT }))
  for (const tag of tags) VALUE_SIZES[tag.charCodeAt(0)] = size;

/** Property values without their length prefixes, in Latin-1 so that each character is one byte. */
export type Properties = Record<string, string | undefined>;

export const bytesOf = (text: string) => (/^[ -~]*$/.test(text) ? text : Buffer.from(text).toString('latin1'));

function numberAt(bytes: string, at: number, size: number): number {
  let number = 0;
  for (let place = 0; place < size; place++) number = number * 256 + bytes.charCodeAt(at + place);
  return number;
}

const long = (number: number) =>
  String.fromCharCode(number >>> 24, (number >>> 16) & 255, (number >>> 8) & 255, number & 255);

export function splitProperties(raw: Buffer): Properties {
  const bytes = raw.toString('latin1');
  const flags = numberAt(bytes, 0, 2);
  const properties: Properties = {};
  for (let index = 0, at = 2; index < LAYOUT.length; index++) {
    if ((flags & (0x8000 >> index)) === 0) continue;
    const [name, size] = LAYOUT[index] as [string, number];
    const start = size < 0 ? at - size : at;
    at = start + (size < 0 ? numberAt(bytes, at, -size) : size);
    properties[name] = bytes.slice(start, at);
  }
  return properties;
}

export function joinProperties(properties: Properties): Buffer {
  let flags = 0;
  let bytes = '';
  for (let index = 0; index < LAYOUT.length; index++) {
    const [name, size] = LAYOUT[index] as [string, number];
    const value = properties[name];
    if (value === undefined) continue;
    flags |= 0x8000 >> index;
    bytes +=
      (size === SHORT_TEXT ? String.fromCharCode(value.length) : size === LONG_TEXT ? long(value.length) : '') + value;
  }
  return Buffer.from(String.fromCharCode(flags >> 8, flags & 255) + bytes, 'latin1');
}

/** Encodes text for a short-string property such as `messageId`. Returns undefined if the text is too long. */
export function shortText(text: string): string | undefined {
  const bytes = bytesOf(text);
  return bytes.length < 256 ? bytes : undefined;
}

function endOfValue(bytes: string, start: number): number {
  const size = VALUE_SIZES[bytes.charCodeAt(start)];
  if (size === undefined) throw new EvtError('failed', 'A message has a header of an unknown type');
  return start + 1 + (size < 0 ? 4 + numberAt(bytes, start + 1, 4) : size);
}

/** Returns the items of an array. Each item still starts with its type tag. */
export function splitList(list: string): string[] {
  const items: string[] = [];
  for (let at = 0; at < list.length; at = endOfValue(list, at)) items.push(list.slice(at, endOfValue(list, at)));
  return items;
}

/** Returns header values by name. Each value still starts with its type tag. */
export function splitHeaders(table = ''): Map<string, string> {
  const headers = new Map<string, string>();
  for (let at = 0; at < table.length; ) {
    const start = at + 1 + table.charCodeAt(at);
    const end = endOfValue(table, start);
    headers.set(table.slice(at + 1, start), table.slice(start, end));
    at = end;
  }
  return headers;
}

/** Whether a header's type is known, and its value has the size that the type requires. */
export function isWellFormed(tagged: string): boolean {
  const size = VALUE_SIZES[tagged.charCodeAt(0)];
  return size === LONG_TEXT || size === tagged.length - 1;
}

export function joinHeaders(headers: Map<string, string>): string {
  let table = '';
  for (const [name, value] of headers) table += String.fromCharCode(name.length) + name + value;
  return table;
}

export const textHeader = (bytes: string) => `S${long(bytes.length)}${bytes}`;
export const countHeader = (count: number) => `I${long(count)}`;
export const listHeader = (items: string) => `A${long(items.length)}${items}`;
