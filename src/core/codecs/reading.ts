// The formats' libraries set no limit on what they build, and word their errors in terms of their own code.
import { isUtf8 } from 'node:buffer';
import { messageOf } from '../errors.js';
import { MAX_NESTING } from '../limits.js';
import { MAX_DECODED_BYTES, tooLarge } from './codec.js';

/** One byte can become an object of 200 bytes, so the size of a body does not bound the memory that it takes. */
const MAX_VALUES = 2_000_000;

const REASONS: [RegExp, string][] = [
  [
    /index out of range|insufficient data|outside the bounds|not enough|content missing|any content/i,
    'it ends too early',
  ],
  [/^Extra \d+ of|too many terminals/, 'other bytes follow its end'],
  [/indefinite length/, 'it has text or bytes in chunks, which evt cannot read'],
  [/call stack/, `it is nested more than ${MAX_NESTING} levels deep`],
  [/max depth/, 'its messages are nested more than 100 levels deep'],
  [/utf-?8/i, 'it has text that is not UTF-8'],
];

let valueCount = 0;

/** Counts values towards the limit of the body that is being read. */
export function countValues(count: number): void {
  valueCount += count;
  if (valueCount > MAX_VALUES) throw new Error(`it has more than ${MAX_VALUES / 1e6} million values`);
}

/** Runs a library on one body, and throws a plain reason if it fails. */
export function readBody<Value>(read: () => Value): Value {
  valueCount = 0;
  try {
    return read();
  } catch (cause) {
    const message = messageOf(cause);
    throw new Error(REASONS.find(([pattern]) => pattern.test(message))?.[1] ?? message, { cause });
  }
}

export function readAsJson(read: () => string): Buffer {
  const json = Buffer.from(readBody(read));
  if (json.length > MAX_DECODED_BYTES) throw tooLarge();
  return json;
}

/** The libraries replace bytes that are not UTF-8, and an edit would then write the replacement back. */
export function strictText(bytes: Buffer, start: number, end: number): string {
  const text = bytes.toString('utf8', start, end);
  if (text.includes('\ufffd') && !isUtf8(bytes.subarray(start, end))) throw new Error('it has text that is not UTF-8');
  return text;
}
