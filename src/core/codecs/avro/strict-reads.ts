// avsc trusts its input, and has no option to check it. These reads replace its `_read` where that loses something,
// which is why its version is pinned.
import type { Type, types } from 'avsc';
import { truncated } from '../codec.js';
import { countValues, strictText } from '../reading.js';

/** This is avsc's position in a body. A read past the end moves it there and does not throw. */
interface Tap {
  buf: Buffer;
  pos: number;
  readLong(): number;
}

type Read = (tap: Tap, type: Type) => unknown;

const read: Read = (tap, type) => (type as unknown as { _read: Read })._read(tap, type);

function countValue(tap: Tap): void {
  if (tap.pos > tap.buf.length) throw truncated();
  countValues(1);
}

/** avsc allocates and loops for whatever count a block claims, even past the end of the body. */
function readBlocks<Item>(tap: Tap, readItem: () => Item): Item[] {
  const items: Item[] = [];
  for (let count = tap.readLong(); count !== 0; count = tap.readLong()) {
    // A negative count is followed by the block's size in bytes.
    if (count < 0) tap.readLong();
    for (let left = Math.abs(count); left > 0; left--) {
      countValue(tap);
      items.push(readItem());
    }
  }
  return items;
}

/** avsc replaces bytes that are not UTF-8. */
function readText(tap: Tap): string {
  const length = tap.readLong();
  if (!(length >= 0 && tap.pos + length <= tap.buf.length)) throw truncated();
  tap.pos += length;
  return strictText(tap.buf, tap.pos - length, tap.pos);
}

const READS: Record<string, Read> = {
  string: readText,
  array: (tap, type) => readBlocks(tap, () => read(tap, (type as types.ArrayType).itemsType)),
  // avsc's own maps lose the key "__proto__".
  map: (tap, type) =>
    Object.fromEntries(readBlocks(tap, () => [readText(tap), read(tap, (type as types.MapType).valuesType)])),
  // Records that hold only records take no bytes, so a schema alone could make any number of them.
  record(tap, type) {
    countValue(tap);
    return read(tap, type);
  },
  // avsc takes any byte as a boolean, and drops the bits of a long past the 64th. Both hide a wrong schema.
  boolean(tap, type) {
    if ((tap.buf[tap.pos] as number) > 1) throw new Error('it has a boolean that is neither true nor false');
    return read(tap, type);
  },
  'abstract:long'(tap, type) {
    const [start, value] = [tap.pos, read(tap, type)];
    if (tap.pos - start > 9 && (tap.buf[start + 9] as number) > 1)
      throw new Error('it has a long of more than 64 bits');
    return value;
  },
};

export function withStrictRead(type: Type): Type {
  const strict = READS[type.typeName === 'error' ? 'record' : type.typeName];
  return strict ? Object.create(type, { _read: { value: (tap: Tap) => strict(tap, type) } }) : type;
}

/** Reads one value from `start`, and returns it with the offset of its end. */
export function readValue<Value>(type: Type, body: Buffer, start: number): { value: Value; offset: number } {
  const result = type.decode(body, start);
  if (result.offset < 0) throw truncated();
  return result;
}
