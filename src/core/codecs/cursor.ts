import { trailingBytes, truncated } from './codec.js';

/** Reads through a body. Every length is checked against the bytes that are left, before anything is allocated. */
export class Cursor {
  constructor(
    readonly bytes: Buffer,
    public at = 0,
    public end = bytes.length,
  ) {}

  get isDone(): boolean {
    return this.at >= this.end;
  }

  /** Moves past `length` bytes, and returns the offset of the first. */
  skip(length: number | bigint): number {
    const start = this.at;
    if (length < 0) throw new Error('it has a negative length');
    if (typeof length === 'bigint' || length > this.end - start) throw truncated();
    this.at = start + length;
    return start;
  }

  take(length: number | bigint): Buffer {
    return this.bytes.subarray(this.skip(length), this.at);
  }

  byte(): number {
    if (this.at >= this.end) throw truncated();
    return this.bytes[this.at++] as number;
  }

  /** Reads an unsigned integer of seven bits to a byte. The result is a bigint only if a number cannot hold it. */
  varint(): number | bigint {
    const first = this.byte();
    return first < 0x80 ? first : this.longerVarint(first);
  }

  /** This is apart from `varint`, so that the common case is small enough for V8 to inline. */
  private longerVarint(first: number): number | bigint {
    let byte = first;
    let value = byte & 0x7f;
    for (let scale = 0x80; scale < 2 ** 49; scale *= 0x80) {
      byte = this.byte();
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value;
    }
    let high = 0;
    for (let shift = 0; shift < 21; shift += 7) {
      byte = this.byte();
      high |= (byte & 0x7f) << shift;
      if (byte >= 0x80) continue;
      if (high >= 2 ** 15) break;
      return high < 16 ? high * 2 ** 49 + value : (BigInt(high) << 49n) + BigInt(value);
    }
    throw new Error('it has an integer of more than 64 bits');
  }

  /** Reads a signed varint, in which 0, 1, 2 and 3 stand for 0, -1, 1 and -2. */
  zigzag(): number | bigint {
    const value = this.varint();
    if (typeof value === 'bigint') return (value >> 1n) ^ -(value & 1n);
    if (value <= 0x7fffffff) return (value >> 1) ^ -(value & 1);
    return value % 2 === 0 ? value / 2 : -(value + 1) / 2;
  }

  expectEnd(): void {
    if (!this.isDone) throw trailingBytes(this.end - this.at);
  }
}

export function varintBytes(value: number | bigint): Buffer {
  const bytes: number[] = [];
  let rest = BigInt.asUintN(64, BigInt(value));
  for (; rest >= 0x80n; rest >>= 7n) bytes.push(Number(rest & 0x7fn) | 0x80);
  return Buffer.from([...bytes, Number(rest)]);
}

export function zigzagBytes(value: number | bigint): Buffer {
  return varintBytes((BigInt(value) << 1n) ^ (BigInt(value) >> 63n));
}
