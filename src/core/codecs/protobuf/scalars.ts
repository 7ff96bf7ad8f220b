import type { Cursor } from '../cursor.js';
import { type JsonOutput, shortestFloat } from '../json-output.js';
import type { FieldPlan } from './plan.js';

const low32 = (value: number | bigint) => (typeof value === 'number' ? value | 0 : Number(BigInt.asIntN(32, value)));

export function readInt32(cursor: Cursor): number {
  return low32(cursor.varint());
}

export function readInt64(cursor: Cursor): number | bigint {
  const value = cursor.varint();
  return typeof value === 'number' ? value : BigInt.asIntN(64, value);
}

/** Writes the value at the cursor. Text and bytes reach to the cursor's end. */
export function writeScalar(output: JsonOutput, field: FieldPlan, cursor: Cursor): void {
  const { bytes } = cursor;
  switch (field.kind) {
    case 'string':
      return output.utf8(bytes, cursor.at, cursor.end);
    case 'int32':
      return output.integer(readInt32(cursor));
    case 'int64':
      return output.integer(readInt64(cursor));
    case 'double':
      return output.double(bytes.readDoubleLE(cursor.skip(8)));
    case 'bool':
      return output.ascii(cursor.varint() === 0 ? 'false' : 'true');
    case 'enum':
      return writeEnum(output, field, readInt32(cursor));
    case 'bytes':
      return output.base64(bytes, cursor.at, cursor.end);
    case 'uint32':
      return output.integer(readInt32(cursor) >>> 0);
    case 'uint64':
      return output.integer(cursor.varint());
    case 'sint32': {
      const value = readInt32(cursor);
      return output.integer((value >>> 1) ^ -(value & 1));
    }
    case 'sint64':
      return output.integer(cursor.zigzag());
    case 'float':
      return output.double(shortestFloat(bytes.readFloatLE(cursor.skip(4))));
    case 'fixed32':
      return output.integer(bytes.readUInt32LE(cursor.skip(4)));
    case 'sfixed32':
      return output.integer(bytes.readInt32LE(cursor.skip(4)));
    case 'fixed64':
      return output.integer(bytes.readBigUInt64LE(cursor.skip(8)));
    case 'sfixed64':
      return output.integer(bytes.readBigInt64LE(cursor.skip(8)));
  }
}

export function writeDefault(output: JsonOutput, field: FieldPlan): void {
  if (field.kind === 'enum') writeEnum(output, field, 0);
  else if (field.kind === 'string' || field.kind === 'bytes') output.ascii('""');
  else output.ascii(field.kind === 'bool' ? 'false' : '0');
}

export function isNullValue(field: FieldPlan): boolean {
  return field.enum?.name === 'NullValue' && field.enum.fullName === '.google.protobuf.NullValue';
}

function writeEnum(output: JsonOutput, field: FieldPlan, value: number): void {
  const name = field.enum?.valuesById[value];
  if (name === undefined) output.integer(value);
  else if (isNullValue(field)) output.ascii('null');
  else output.plainString(name);
}
