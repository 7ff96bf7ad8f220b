import type { Token, Tokenizer } from 'cborg';
import { messageOf } from '../../errors.js';
import { CLOSE_ARRAY, CLOSE_OBJECT, OPEN_ARRAY, OPEN_OBJECT } from '../../json/characters.js';
import { truncated } from '../codec.js';
import { type JsonOutput, shortestFloat, writeJson } from '../json-output.js';
import type { Original } from '../originals.js';
import { simplifyTag } from './cbor-tags.js';
import { writeBytes } from './edit.js';

export const [TAG, TAG_VALUE, SIMPLE] = ['$tag', '$value', '$simple'];
export const FLOAT_CODES = { 32: 0xfa, 64: 0xfb };
export const [FIRST_SIMPLE, LONG_SIMPLE] = [0xe0, 0xf8];
const [CHUNKED_BYTES, CHUNKED_TEXT, FALSE, BREAK] = [0x5f, 0x7f, 0xf4, 0xff];
const OPTIONS = { allowIndefinite: true, allowUndefined: true, allowBigInt: true, rejectInvalidUtf8: true };

/** Turns cborg's tokens into JSON. It reads chunked strings and simple values itself, because cborg refuses them. */
export class CborReader {
  private base = 0;
  private tokenizer: Tokenizer;

  constructor(
    private readonly bytes: Buffer,
    private readonly Tokens: typeof Tokenizer,
  ) {
    this.tokenizer = new Tokens(bytes, OPTIONS);
  }

  get at(): number {
    return this.base + this.tokenizer.pos();
  }

  private peek(): number {
    const code = this.bytes[this.at];
    if (code === undefined) throw truncated();
    return code;
  }

  private skipByte(): number {
    const code = this.peek();
    this.base = this.at + 1;
    this.tokenizer = new this.Tokens(this.bytes.subarray(this.base), OPTIONS);
    return code;
  }

  next(): Token {
    try {
      return this.tokenizer.next();
    } catch (error) {
      const reason = messageOf(error).replace('CBOR decode error: ', '');
      throw reason.startsWith('not enough data') ? truncated() : new Error(reason);
    }
  }

  /** Whether a container of `count` items has an item at `index`. One whose count is infinite ends with a break. */
  hasItem(index: number, count: number): boolean {
    if (count !== Number.POSITIVE_INFINITY) return index < count;
    if (this.peek() !== BREAK) return true;
    this.next();
    return false;
  }

  readItem(): Original {
    const start = this.at;
    const json = writeJson((output) => this.write(output));
    return { json, bytes: this.bytes.subarray(start, this.at) };
  }

  private write(output: JsonOutput): void {
    const [start, code] = [this.at, this.peek()];
    if (code === CHUNKED_BYTES || code === CHUNKED_TEXT) return this.writeChunks(output);
    if ((code >= FIRST_SIMPLE && code < FALSE) || code === LONG_SIMPLE) {
      this.skipByte();
      return output.ascii(`{"${SIMPLE}":${code === LONG_SIMPLE ? this.skipByte() : code - FIRST_SIMPLE}}`);
    }
    const { type, value } = this.next();
    switch (type.name) {
      case 'string':
        return output.utf8(this.bytes, start + headLength(code), this.at);
      case 'uint':
      case 'negint':
        return output.integer(value);
      case 'float':
        return output.markedDouble(code === FLOAT_CODES[32] ? shortestFloat(value) : value);
      case 'bytes':
        return writeBytes(output, this.bytes.subarray(start + headLength(code), this.at));
      case 'array':
      case 'map':
        return this.writeContainer(output, value, type.name === 'map');
      case 'tag':
        return this.writeTag(output, value);
      case 'break':
        throw new Error('it has a break where a value belongs');
      default:
        return output.ascii(String(value ?? null));
    }
  }

  private writeContainer(output: JsonOutput, count: number, isMap: boolean): void {
    output.open(isMap ? OPEN_OBJECT : OPEN_ARRAY);
    for (let index = 0; this.hasItem(index, count); index++) {
      if (isMap) {
        const start = output.length;
        this.write(output);
        output.endName(start);
      }
      this.write(output);
      output.comma();
    }
    output.close(isMap ? CLOSE_OBJECT : CLOSE_ARRAY);
  }

  private writeTag(output: JsonOutput, tag: number | bigint): void {
    const start = output.length;
    output.open(OPEN_OBJECT);
    output.ascii(`"${TAG}":${tag},"${TAG_VALUE}":`);
    const contentStart = output.length;
    this.write(output);
    output.close(CLOSE_OBJECT);
    simplifyTag(output, tag, start, contentStart);
  }

  private writeChunks(output: JsonOutput): void {
    const isText = this.skipByte() === CHUNKED_TEXT;
    const chunks = [];
    while (this.hasItem(0, Number.POSITIVE_INFINITY)) {
      const { type, value } = this.next();
      if (type.name !== (isText ? 'string' : 'bytes')) throw new Error('it has a chunk of the wrong type');
      chunks.push(value);
    }
    if (isText) output.string(chunks.join(''));
    else writeBytes(output, Buffer.concat(chunks));
  }
}

/** The low five bits of an item's first byte hold a small length, or say how many bytes the length takes. */
function headLength(code: number): number {
  return (code & 0x1f) < 24 ? 1 : 1 + (1 << ((code & 0x1f) - 24));
}
