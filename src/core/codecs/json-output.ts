import { isUtf8 } from 'node:buffer';
import { COMMA, QUOTE } from '../json/characters.js';
import { MAX_NESTING } from '../limits.js';
import { MAX_DECODED_BYTES, tooLarge } from './codec.js';

const [MINUS, POINT, ZERO] = [0x2d, 0x2e, 0x30];
const FIRST_BYTES = 64 * 1024;
/** Below this length, a loop copies bytes faster than a call into Node does. */
const SHORT_BYTES = 48;
const NEEDS_ESCAPE = /[^\x20\x21\x23-\x5b\x5d-\xff]/;
const [ESCAPED, NOT_ASCII] = [1, 2];
const BYTE_CLASSES = Uint8Array.from({ length: 256 }, (_, code) =>
  code >= 0x80 ? NOT_ASCII : NEEDS_ESCAPE.test(String.fromCharCode(code)) ? ESCAPED : 0,
);

const viewOf = (bytes: Buffer) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/** A member's name and its colon, prepared once for a field of a schema. */
export interface Label {
  words: number[];
  length: number;
}

export function labelOf(name: string): Label {
  const json = Buffer.from(`${JSON.stringify(name)}:`);
  const padded = Buffer.concat([json], Math.ceil(json.length / 4) * 4);
  const words = Array.from({ length: padded.length / 4 }, (_, index) => padded.readInt32LE(4 * index));
  return { words, length: json.length };
}

/** Writes compact JSON straight into bytes, which is exact and is faster than building objects to stringify. */
export class JsonOutput {
  private bytes: Buffer = Buffer.allocUnsafeSlow(FIRST_BYTES);
  private view = viewOf(this.bytes);
  private capacity = FIRST_BYTES;
  length = 0;
  private depth = 0;

  private reserve(count: number): Buffer {
    if (this.length + count > this.capacity) this.grow(this.length + count);
    return this.bytes;
  }

  private grow(needed: number): void {
    if (needed > MAX_DECODED_BYTES) throw tooLarge();
    const larger = Buffer.allocUnsafeSlow(Math.min(needed * 2, MAX_DECODED_BYTES));
    this.bytes.copy(larger, 0, 0, this.length);
    this.use(larger);
  }

  private use(bytes: Buffer): void {
    this.bytes = bytes;
    this.view = viewOf(bytes);
    this.capacity = bytes.length;
  }

  /** Writes a member's name four bytes at a time. The bytes after its end are overwritten by its value. */
  label({ words, length }: Label): void {
    this.reserve(length + 3);
    const { view, length: at } = this;
    for (let index = 0; index < words.length; index++) view.setInt32(at + 4 * index, words[index] as number, true);
    this.length = at + length;
  }

  byte(code: number): void {
    this.reserve(1)[this.length++] = code;
  }

  /** Writes JSON text that is known to be ASCII. */
  ascii(text: string): void {
    const bytes = this.reserve(text.length);
    let at = this.length;
    if (text.length > SHORT_BYTES) at += bytes.write(text, at, 'latin1');
    else for (let index = 0; index < text.length; index++) bytes[at++] = text.charCodeAt(index);
    this.length = at;
  }

  raw(json: Buffer): void {
    this.reserve(json.length).set(json, this.length);
    this.length += json.length;
  }

  string(text: string): void {
    this.raw(Buffer.from(JSON.stringify(text)));
  }

  /** Writes UTF-8 bytes as a string, and throws if they are not UTF-8. */
  utf8(source: Buffer, start: number, end: number): void {
    const bytes = this.reserve(end - start + 2);
    let at = this.length;
    let found = 0;
    bytes[at++] = QUOTE;
    if (end - start > 4 * SHORT_BYTES) {
      at += source.copy(bytes, at, start, end);
      found = NOT_ASCII | (NEEDS_ESCAPE.test(source.toString('latin1', start, end)) ? ESCAPED : 0);
    } else {
      const classes = BYTE_CLASSES;
      for (let from = start; from < end; from++) {
        const code = source[from] as number;
        found |= classes[code] as number;
        bytes[at++] = code;
      }
    }
    if (found & NOT_ASCII && !isUtf8(new Uint8Array(source.buffer, source.byteOffset + start, end - start)))
      throw new Error('it has text that is not UTF-8');
    if (found & ESCAPED) return this.string(source.toString('utf8', start, end));
    bytes[at++] = QUOTE;
    this.length = at;
  }

  /** Writes a string whose characters are known to be ASCII and to need no escapes. */
  plainString(text: string): void {
    this.byte(QUOTE);
    this.ascii(text);
    this.byte(QUOTE);
  }

  base64(source: Buffer, start: number, end: number): void {
    this.plainString(source.toString('base64', start, end));
  }

  integer(value: number | bigint): void {
    if (typeof value === 'bigint') return this.ascii(String(value));
    if (value < 0) this.byte(MINUS);
    const size = Math.abs(value);
    if (size < 1e9) return this.digits(size, 1);
    const low = size % 1e9;
    this.digits((size - low) / 1e9, 1);
    this.digits(low, 9);
  }

  /** Writes a whole number below a billion, with zeros in front if it has fewer than `width` digits. */
  digits(value: number, width: number): void {
    let rest = value | 0;
    let count = 1;
    for (let power = 10; power <= rest; power *= 10) count++;
    if (count < width) count = width;
    const bytes = this.reserve(count);
    for (let at = this.length + count - 1; at >= this.length; at--) {
      const next = (rest / 10) | 0;
      bytes[at] = ZERO + rest - next * 10;
      rest = next;
    }
    this.length += count;
  }

  /** JSON has no NaN or infinities, so they are written as the strings "NaN", "Infinity" and "-Infinity". */
  double(value: number): void {
    const size = Math.abs(value);
    const scaled = Math.round(size * 1e4);
    if (size === 0 || size >= 1e9 || scaled / 1e4 !== size) {
      if (!Number.isFinite(value)) return this.plainString(String(value));
      return this.ascii(Object.is(value, -0) ? '-0.0' : String(value));
    }
    // Most amounts have at most four decimal places, and writing their digits directly is several times faster.
    const whole = Math.floor(size);
    if (value < 0) this.byte(MINUS);
    this.digits(whole, 1);
    if (whole === size) return;
    this.byte(POINT);
    this.digits(scaled - whole * 1e4, 4);
    while (this.bytes[this.length - 1] === ZERO) this.length--;
  }

  /** Writes a float so that it does not look like an integer, for formats with no schema to tell the two apart. */
  markedDouble(value: number): void {
    this.double(value);
    if (Number.isInteger(value) && Math.abs(value) < 1e21 && !Object.is(value, -0)) this.ascii('.0');
  }

  /** Turns the value that was written from `start` into a member's name. One that is not text becomes its JSON. */
  endName(start: number): void {
    if (this.bytes[start] !== QUOTE) this.string(this.cut(start).toString());
    this.ascii(':');
  }

  /** Starts an object or an array. */
  open(bracket: number): void {
    if (++this.depth > MAX_NESTING) throw new Error(`it is nested more than ${MAX_NESTING} levels deep`);
    this.byte(bracket);
  }

  /** Every member or element is followed by a comma, and `close` removes the last one. */
  comma(): void {
    this.byte(COMMA);
  }

  close(bracket: number): void {
    this.depth--;
    if (this.bytes[this.length - 1] === COMMA) this.length--;
    this.byte(bracket);
  }

  /** Removes what was written from `start` on, and returns it. */
  cut(start: number): Buffer {
    const json = Buffer.allocUnsafe(this.length - start);
    this.bytes.copy(json, 0, start, this.length);
    this.length = start;
    return json;
  }

  /** Empties the output, and gives back the memory that a large body took. */
  reset(): this {
    this.length = 0;
    this.depth = 0;
    if (this.bytes.length > 64 * FIRST_BYTES) this.use(Buffer.allocUnsafeSlow(FIRST_BYTES));
    return this;
  }
}

const shared = new JsonOutput();

/** Returns the JSON that `write` produces. All calls share one output, so `write` must not call this function. */
export function writeJson(write: (output: JsonOutput) => void): Buffer {
  write(shared.reset());
  return shared.cut(0);
}

/** Returns the number with the fewest digits that gives the same 32-bit float, such as 0.1 for 0.10000000149. */
export function shortestFloat(value: number): number {
  const size = Math.abs(value);
  const isOrdinary = size > 1e-3 && size < 1e7;
  for (let digits = 0; digits < 12; digits++) {
    const scale = 10 ** digits;
    const near = isOrdinary ? Math.round(value * scale) / scale : Number(value.toPrecision(digits + 1));
    if (Object.is(Math.fround(near), value)) return near;
  }
  return value;
}

/** Writes `unscaled` divided by ten to the power of `scale`, with every digit. */
export function decimalText(unscaled: bigint, scale: number): string {
  if (scale === 0) return String(unscaled);
  if (scale < 0 || scale > 1000) return `${unscaled}e${-scale}`;
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, '0');
  return `${unscaled < 0n ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}
