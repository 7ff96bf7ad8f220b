import protobuf, { type Field, type Type } from 'protobufjs';
import { truncated } from '../codec.js';
import { countValues, strictText } from '../reading.js';

/** A message as protobufjs holds it. It writes the bytes in `$unknowns` back after the known fields. */
export interface Message {
  [field: string]: unknown;
  $unknowns?: Uint8Array[];
}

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

/** Returns a map's entries with their keys as text. protobufjs holds a 64-bit key as eight characters. */
export function entriesOf(field: Field, map: unknown): [string, unknown][] {
  const { keyType } = field as unknown as protobuf.MapField;
  const entries = Object.entries(map ?? {});
  if (!keyType.endsWith('64')) return entries;
  const textOf = (key: string) => String(protobuf.util.longFromHash(key, isUnsigned(keyType)));
  return entries.map(([key, value]) => [key.length === 8 ? textOf(key) : key, value]);
}

export const isUnsigned = (scalarType: string) => /^(?:uint|fixed)/.test(scalarType);
