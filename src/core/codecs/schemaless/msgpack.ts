import type { SyncCodec } from '../codec.js';
import { Cursor } from '../cursor.js';
import { writeJson } from '../json-output.js';
import type { Original } from '../originals.js';
import { instantOf } from '../times.js';
import { BYTES, onlyMembers, schemalessCodec } from './edit.js';
import { CONTAINER_CODES, EXTENSION, FLOAT_CODES, readCount, TIMESTAMP_TYPE, writeItem } from './msgpack-decode.js';

function readItem(cursor: Cursor): Original {
  const start = cursor.at;
  const json = writeJson((output) => writeItem(output, cursor));
  return { json, bytes: cursor.bytes.subarray(start, cursor.at) };
}

/** A timestamp is an extension of 4, 8 or 12 bytes that JSON shows as text. */
function isTimestamp({ bytes, json }: Original): boolean {
  return [0xd6, 0xd7, 0xc7].includes(bytes[0] as number) && json.toString('latin1', 0, 1) === '"';
}

export async function loadMsgpack(): Promise<SyncCodec> {
  const library = await import('@msgpack/msgpack');
  const encoder = new library.Encoder({ useBigInt64: true });
  const extension = (type: number, data: Uint8Array) => encoder.encode(new library.ExtData(type, data));
  return schemalessCodec('msgpack', {
    decode(item) {
      const cursor = new Cursor(item);
      const json = writeJson((output) => writeItem(output, cursor));
      cursor.expectEnd();
      return json;
    },
    childrenOf(item, type) {
      const cursor = new Cursor(item);
      const count = readCount(cursor, cursor.byte(), CONTAINER_CODES[type]);
      return count === undefined
        ? undefined
        : Array.from({ length: type === 'object' ? count * 2 : count }, () => readItem(cursor));
    },
    headOf(type, count) {
      const { small, large } = CONTAINER_CODES[type];
      if (count < 16) return Buffer.of(small + count);
      const head = Buffer.alloc(count < 2 ** 16 ? 3 : 5, count < 2 ** 16 ? large : large + 1);
      head.writeUIntBE(count, 1, head.length - 1);
      return head;
    },
    floatCodes: FLOAT_CODES,
    floatBitsOf: ([code]) => (code === FLOAT_CODES[32] ? 32 : code === FLOAT_CODES[64] ? 64 : undefined),
    integer(input) {
      const value = input.integer(64, input.json.includes('-'));
      // The library writes a bigint in eight bytes, and a number of more than 32 bits as a float.
      return encoder.encode(value >= -(2 ** 31) && value < 2 ** 32 ? Number(value) : value);
    },
    scalar: (value) => encoder.encode(value),
    ownType(input, members, original) {
      const [type, data] = onlyMembers(members, EXTENSION, BYTES);
      if (type && data) return extension(Number(type.integer(8)), data.bytes());
      if (input.type !== 'string' || !original || !isTimestamp(original)) return undefined;
      const { seconds, nanos } = instantOf(input);
      return extension(TIMESTAMP_TYPE, library.encodeTimeSpecToTimestamp({ sec: seconds, nsec: nanos }));
    },
  });
}
