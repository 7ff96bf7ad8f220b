// An entry is a list of fields, with no body as such. This decides what its event is.
import { isUtf8 } from 'node:buffer';
import { invalid } from '../../core/errors.js';
import { bodyAfterEdit, type ForeignMessage } from '../../core/events/foreign.js';
import type { StoredEvent } from '../../core/events/stored-event.js';
import { OPEN_OBJECT } from '../../core/json/characters.js';
import { parseJson, stringifyJson } from '../../core/json/values.js';
import { timeOfId } from './ids.js';

/** Names and values in turn. */
export type Entry = [id: Buffer, fields: Buffer[]];

const BODY_FIELD = /^(?:data|payload|body)$/;
const JSON_BODY_FIELD = /^(?:event|message|json|value)$/;
/** Other fields become attributes, but must not pass for these. */
const RESERVED = /^(?:id|source|type|time|data|data_base64|datacontenttype|stream|target|priority|)$/;

export function bytesOf(entries: Entry[]): number {
  let bytes = 0;
  for (const [, fields] of entries) for (const field of fields) bytes += field.length;
  return bytes;
}

function namesOf(fields: Buffer[]): string[] {
  return fields.filter((_, at) => at % 2 === 0).map((name) => name.toString());
}

/** The place of the value that is the entry's body, or -1 when the fields together are its data. */
function bodyPlace(fields: Buffer[]): number {
  if (fields.length === 2 && fields[1]?.[0] === OPEN_OBJECT) return 1;
  const index = namesOf(fields).findIndex(
    (name, at) => BODY_FIELD.test(name) || (JSON_BODY_FIELD.test(name) && fields[2 * at + 1]?.[0] === OPEN_OBJECT),
  );
  return index === -1 ? -1 : 2 * index + 1;
}

function fieldsAsJson(fields: Buffer[]): Buffer {
  let json = '';
  for (let at = 0; at < fields.length; at += 2) {
    const value = fields[at + 1] as Buffer;
    const shown = isUtf8(value) ? JSON.stringify(value.toString()) : `{"base64":"${value.toString('base64')}"}`;
    json += `${at === 0 ? '' : ','}${JSON.stringify(String(fields[at]))}:${shown}`;
  }
  return Buffer.from(`{${json}}`);
}

/** What the entries of one stream have in common. */
export interface Stream {
  source: string;
  type: string;
}

export const streamOf = (key: string): Stream => ({
  source: `/redis/${encodeURIComponent(key).replaceAll('%3A', ':')}`,
  type: key.replaceAll(':', '.') || 'entry',
});

export function messageOfEntry({ source, type }: Stream, id: string, fields: Buffer[]): ForeignMessage {
  const place = bodyPlace(fields);
  const time = timeOfId(id);
  if (place === -1 || fields.length === 2)
    return { body: place === -1 ? fieldsAsJson(fields) : (fields[place] as Buffer), id, source, type, time };
  const names = namesOf(fields);
  const isEvent = names.includes('specversion');
  const attributes = names.flatMap((name, at) => {
    const value = fields[2 * at + 1] as Buffer;
    const attribute = !isEvent && RESERVED.test(name) ? `field${name}` : name;
    return 2 * at + 1 === place ? [] : [[attribute, value.toString(isUtf8(value) ? 'utf8' : 'base64')] as const];
  });
  return { body: fields[place] as Buffer, id, source, type, time, attributes };
}

/** The way back, for an edited event: the same fields, with the new data. */
export function fieldsAfterEdit(fields: Buffer[], edited: StoredEvent): (Buffer | string)[] {
  const place = bodyPlace(fields);
  if (place !== -1) {
    const isEvent = namesOf(fields).includes('specversion');
    return fields.map((field, at) => {
      if (at === place) return bodyAfterEdit(field, edited);
      return (isEvent && at % 2 === 1 ? edited.text(String(fields[at - 1])) : undefined) ?? field;
    });
  }
  const data = parseJson(edited.dataJson ?? 'null');
  if (typeof data !== 'object' || data === null || Array.isArray(data) || Object.keys(data).length === 0)
    throw invalid("the edited data must be an object of the entry's fields");
  return Object.entries(data).flatMap(([name, value]) => {
    if (typeof value?.base64 === 'string') return [name, Buffer.from(value.base64, 'base64')];
    return [name, typeof value === 'string' ? value : (stringifyJson(value) as string)];
  });
}
