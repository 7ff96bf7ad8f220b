import protobuf, { type Field, type Type } from 'protobufjs';
import { truncated } from '../codec.js';
import { countValues, strictText } from '../reading.js';

/** A message as protobufjs holds it. It writes the bytes in `$unknowns` back after the known fields. */
export interface Message {
  [field: string]: unknown;
  $unknowns?: Uint8Array[];
}

export const ANY_TYPE = '@type';
export const MAX_DURATION_SECONDS = 315_576_000_000;

/** This reader keeps unknown fields, counts what it builds, and checks the text of proto2 as it does that of proto3. */
class StrictReader extends protobuf.BufferReader {
  override discardUnknown = false;

  override tag(): number {
    countValues(1);
    return super.tag();
  }

  override int64() {
    countValues(1);
    return super.int64();
  }

  override uint64() {
    countValues(1);
    return super.uint64();
  }

  override sint64() {
    countValues(1);
    return super.sint64();
  }

  override string(): string {
    const length = this.size();
    this.pos += length;
    if (this.pos > this.len) throw truncated();
    return strictText(this.buf as Buffer, this.pos - length, this.pos);
  }

  override stringVerify(): string {
    return this.string();
  }
}

export function readMessage(type: Type, bytes: Uint8Array): Message {
  return type.decode(new StrictReader(Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes))) as unknown as Message;
}

export const fullNameOf = (type: { fullName: string }) => type.fullName.slice(1);

/** protobufjs names an extension by its full name, which canonical JSON writes in brackets. */
export function jsonNameOf(field: Field): string {
  return field.declaringField ? `[${field.name.replace(/^\./, '')}]` : field.name;
}

const WELL_KNOWN = /^\.google\.protobuf\.(?:(Timestamp|Duration|Any|Value)|\w+Value|Struct|FieldMask)$/;

/** Tells how JSON shows a well-known type. A wrapper is shown as the value of its only field. */
export function formOf(type: Type): string | undefined {
  const match = WELL_KNOWN.exec(type.fullName);
  return match ? (match[1] ?? (type.fieldsArray.length === 1 ? 'wrapper' : undefined)) : undefined;
}

export function isNullValue(field: Field): boolean {
  return field.resolvedType?.fullName === '.google.protobuf.NullValue';
}

/** Finds the message that an Any's type URL names, if the schema has it. */
export function typeAt(any: Type, url: string): Type | undefined {
  const found = any.root.lookup(`.${url.slice(url.lastIndexOf('/') + 1)}`);
  return found instanceof protobuf.Type ? found : undefined;
}

/** Returns a map's entries with their keys as text. protobufjs holds a 64-bit key as eight characters. */
export function entriesOf(field: Field, map: unknown): [string, unknown][] {
  const { keyType } = field as unknown as protobuf.MapField;
  const entries = Object.entries(map ?? {});
  if (!keyType.endsWith('64')) return entries;
  const textOf = (key: string) => String(protobuf.util.longFromHash(key, isUnsigned(keyType)));
  return entries.map(([key, value]) => [key.length === 8 ? textOf(key) : key, value]);
}

export const isUnsigned = (scalarType: string) => /^(?:uint|fixed)/.test(scalarType);
