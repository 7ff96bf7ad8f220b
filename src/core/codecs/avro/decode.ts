import { CLOSE_ARRAY, CLOSE_OBJECT, OPEN_ARRAY, OPEN_OBJECT } from '../../json/characters.js';
import { Cursor } from '../cursor.js';
import { decimalText, type JsonOutput, shortestFloat, writeJson } from '../json-output.js';
import type { AvroType } from './schema.js';
import { writeTime } from './time-types.js';

/** Nulls and empty records take no bytes, so a count of them is not bounded by the size of the body. */
const MAX_EMPTY_VALUES = 100_000;
/** Turning bytes into decimal digits takes more than linear time. */
const MAX_DECIMAL_BYTES = 1024;

export class AvroCursor extends Cursor {
  private emptyValues = 0;

  /** Counts a value that was read from `start`, if it took no bytes. */
  countIfEmpty(start: number): void {
    if (this.at === start && ++this.emptyValues > MAX_EMPTY_VALUES) throw new Error('it has too many empty values');
  }

  /** Reads the count of items in the next block of an array or a map. The last block has none. */
  blockCount(): number {
    const count = Number(this.zigzag());
    // A negative count is followed by the block's size in bytes.
    if (count < 0) this.zigzag();
    return Math.abs(count);
  }

  choice<Choice>(choices: Choice[], what: string): Choice {
    const choice = choices[Number(this.zigzag())];
    if (choice === undefined) throw new Error(`it has ${what} that the schema lacks`);
    return choice;
  }

  sized(): Buffer {
    return this.take(this.zigzag());
  }
}

export function writeValue(output: JsonOutput, type: AvroType, cursor: AvroCursor): void {
  switch (type.kind) {
    case 'string':
      return output.utf8(cursor.bytes, cursor.skip(cursor.zigzag()), cursor.at);
    case 'long':
    case 'int': {
      const value = cursor.zigzag();
      if (type.kind === 'int' && (value < -(2 ** 31) || value >= 2 ** 31))
        throw new Error('it has an int of more than 32 bits');
      return type.time ? writeTime(output, type.time, value) : output.integer(value);
    }
    case 'union':
      return writeValue(output, cursor.choice(type.branches, 'a branch of a union'), cursor);
    case 'record': {
      const start = cursor.at;
      output.open(OPEN_OBJECT);
      for (const field of type.fields) {
        output.label(field.label);
        writeValue(output, field.type, cursor);
        output.comma();
      }
      cursor.countIfEmpty(start);
      return output.close(CLOSE_OBJECT);
    }
    case 'null':
      return output.ascii('null');
    case 'double':
      return output.double(cursor.bytes.readDoubleLE(cursor.skip(8)));
    case 'enum':
      return output.plainString(cursor.choice(type.symbols, 'a value of an enum'));
    case 'boolean': {
      const byte = cursor.byte();
      if (byte > 1) throw new Error('it has a boolean that is neither true nor false');
      return output.ascii(byte === 1 ? 'true' : 'false');
    }
    case 'array':
    case 'map':
      return writeItems(output, type.kind === 'map', type.items, cursor);
    case 'float':
      return output.double(shortestFloat(cursor.bytes.readFloatLE(cursor.skip(4))));
    case 'bytes': {
      const start = cursor.skip(type.size ?? cursor.zigzag());
      if (!type.decimal) return output.base64(cursor.bytes, start, cursor.at);
      return output.ascii(decimalText(signedInteger(cursor.bytes, start, cursor.at), type.decimal.scale));
    }
  }
}

function writeItems(output: JsonOutput, isMap: boolean, type: AvroType, cursor: AvroCursor): void {
  output.open(isMap ? OPEN_OBJECT : OPEN_ARRAY);
  for (let count = cursor.blockCount(); count > 0; count = cursor.blockCount()) {
    for (let index = 0; index < count; index++) {
      const start = cursor.at;
      if (isMap) {
        output.utf8(cursor.bytes, cursor.skip(cursor.zigzag()), cursor.at);
        output.ascii(':');
      }
      writeValue(output, type, cursor);
      output.comma();
      cursor.countIfEmpty(start);
    }
  }
  output.close(isMap ? CLOSE_OBJECT : CLOSE_ARRAY);
}

function signedInteger(bytes: Buffer, start: number, end: number): bigint {
  const length = end - start;
  if (length > MAX_DECIMAL_BYTES) throw new Error(`it has a decimal of more than ${MAX_DECIMAL_BYTES} bytes`);
  if (length <= 6) return length === 0 ? 0n : BigInt(bytes.readIntBE(start, length));
  return BigInt.asIntN(length * 8, BigInt(`0x${bytes.toString('hex', start, end)}`));
}

export function decodeAvro(type: AvroType, body: Buffer): Buffer {
  const cursor = new AvroCursor(body);
  const json = writeJson((output) => writeValue(output, type, cursor));
  cursor.expectEnd();
  return json;
}
