// MessagePack's libraries give plain objects, which lose key types, key order and floats that look like integers.
import { CLOSE_ARRAY, CLOSE_OBJECT, OPEN_ARRAY, OPEN_OBJECT } from '../../json/characters.js';
import type { Cursor } from '../cursor.js';
import { type JsonOutput, shortestFloat } from '../json-output.js';
import { isWritableTime, writeInstant } from '../times.js';
import { BYTES, writeBytes } from './edit.js';

export const EXTENSION = '$ext';
export const TIMESTAMP_TYPE = -1;
export const FLOAT_CODES = { 32: 0xca, 64: 0xcb };
/** The first byte of a container whose count is in that byte, and of one whose count is in the next two bytes. */
export const CONTAINER_CODES = { array: { small: 0x90, large: 0xdc }, object: { small: 0x80, large: 0xde } };

/** Reads an unsigned integer of 1, 2 or 4 bytes, for a `power` of 0, 1 or 2. */
function readSize(cursor: Cursor, power: number): number {
  return cursor.bytes.readUIntBE(cursor.skip(1 << power), 1 << power);
}

/** Reads the count of an array or a map whose first byte is `code`. Any other item gives undefined. */
export function readCount(
  cursor: Cursor,
  code: number,
  { small, large }: typeof CONTAINER_CODES.array,
): number | undefined {
  if ((code & 0xf0) === small) return code & 0x0f;
  return (code & 0xfe) === large ? readSize(cursor, code - large + 1) : undefined;
}

export function writeItem(output: JsonOutput, cursor: Cursor): void {
  const { bytes } = cursor;
  const code = cursor.byte();
  if (code < 0x80 || code >= 0xe0) return output.integer((code << 24) >> 24);
  if ((code & 0xe0) === 0xa0) return output.utf8(bytes, cursor.skip(code & 0x1f), cursor.at);
  const pairs = readCount(cursor, code, CONTAINER_CODES.object);
  const count = pairs ?? readCount(cursor, code, CONTAINER_CODES.array);
  if (count !== undefined) return writeContainer(output, cursor, count, pairs !== undefined);
  if (code === 0xc1) throw new Error('it has the byte 0xc1, which MessagePack never uses');
  if (code <= 0xc3) return output.ascii(code === 0xc0 ? 'null' : code === 0xc2 ? 'false' : 'true');
  if (code <= 0xc6) return writeBytes(output, cursor.take(readSize(cursor, code - 0xc4)));
  if (code <= 0xc9) return writeExtension(output, cursor, readSize(cursor, code - 0xc7));
  if (code === FLOAT_CODES[32]) return output.markedDouble(shortestFloat(bytes.readFloatBE(cursor.skip(4))));
  if (code === FLOAT_CODES[64]) return output.markedDouble(bytes.readDoubleBE(cursor.skip(8)));
  if (code <= 0xce) return output.integer(readSize(cursor, code - 0xcc));
  if (code === 0xcf) return output.integer(bytes.readBigUInt64BE(cursor.skip(8)));
  if (code <= 0xd2) return output.integer(bytes.readIntBE(cursor.skip(1 << (code - 0xd0)), 1 << (code - 0xd0)));
  if (code === 0xd3) return output.integer(bytes.readBigInt64BE(cursor.skip(8)));
  if (code <= 0xd8) return writeExtension(output, cursor, 1 << (code - 0xd4));
  output.utf8(bytes, cursor.skip(readSize(cursor, code - 0xd9)), cursor.at);
}

function writeContainer(output: JsonOutput, cursor: Cursor, count: number, isMap: boolean): void {
  output.open(isMap ? OPEN_OBJECT : OPEN_ARRAY);
  for (let index = 0; index < count; index++) {
    const start = output.length;
    writeItem(output, cursor);
    if (isMap) {
      output.endName(start);
      writeItem(output, cursor);
    }
    output.comma();
  }
  output.close(isMap ? CLOSE_OBJECT : CLOSE_ARRAY);
}

function writeExtension(output: JsonOutput, cursor: Cursor, length: number): void {
  const type = cursor.bytes.readInt8(cursor.skip(1));
  const data = cursor.take(length);
  const time = type === TIMESTAMP_TYPE ? timestampOf(data) : undefined;
  if (time && isWritableTime(time.seconds) && time.nanos < 1e9) writeInstant(output, time.seconds, time.nanos);
  else output.ascii(`{"${EXTENSION}":${type},"${BYTES}":"${data.toString('base64')}"}`);
}

function timestampOf(data: Buffer): { seconds: number; nanos: number } | undefined {
  if (data.length === 4) return { seconds: data.readUInt32BE(0), nanos: 0 };
  if (data.length === 8) return { seconds: data.readUIntBE(3, 5) % 2 ** 34, nanos: data.readUInt32BE(0) >>> 2 };
  return data.length === 12 ? { seconds: Number(data.readBigInt64BE(4)), nanos: data.readUInt32BE(0) } : undefined;
}
