import { JsonInput } from '../json-input.js';
import { decimalText, type JsonOutput } from '../json-output.js';
import { instantOf, isWritableTime, writeInstant } from '../times.js';
import { BYTES } from './edit.js';

/** A tag whose value JSON shows directly. */
interface PlainTag {
  /** Writes the tag's content in its plain form. It writes nothing if the content does not have the usual shape. */
  write(output: JsonOutput, content: JsonInput): void;
  /** Returns the JSON of the tag's content for an edited value. Without this, the value loses the tag if edited. */
  contentOf?(input: JsonInput): string;
}

const BYTES_JSON = /^\{"\$base64":"([\w+/=]{0,1400})"\}$/;
const DECIMAL_JSON = /^\[(-?\d{1,4}),(-?\d{1,4000})\]$/;
const UUID = /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/i;

function hexIn({ json }: JsonInput): string | undefined {
  const base64 = BYTES_JSON.exec(json.toString())?.[1];
  return base64 === undefined ? undefined : Buffer.from(base64, 'base64').toString('hex');
}

export const bytesJson = (hex: string) => `{"${BYTES}":"${Buffer.from(hex, 'hex').toString('base64')}"}`;

function bigInteger(signed: (size: bigint) => bigint): PlainTag {
  return {
    write(output, content) {
      const hex = hexIn(content);
      if (hex !== undefined) output.integer(signed(BigInt(`0x0${hex}`)));
    },
  };
}

const textTime: PlainTag = {
  write(output, content) {
    if (content.type === 'string') output.raw(content.json);
  },
  contentOf(input) {
    instantOf(input);
    return input.json.toString();
  },
};

const epochTime: PlainTag = {
  write(output, content) {
    const value = Number(content.json.toString());
    // A float holds a recent time only to about a microsecond.
    const micros = Math.round((value - Math.floor(value)) * 1e6);
    const seconds = Math.floor(value) + Math.floor(micros / 1e6);
    if (isWritableTime(seconds)) writeInstant(output, seconds, (micros % 1e6) * 1000);
  },
  contentOf(input) {
    const { seconds, nanos } = instantOf(input);
    return String(seconds + nanos / 1e9);
  },
};

const decimalFraction: PlainTag = {
  write(output, content) {
    const [, exponent, digits] = DECIMAL_JSON.exec(content.json.toString()) ?? [];
    if (digits !== undefined) output.ascii(decimalText(BigInt(digits), -Number(exponent)));
  },
  contentOf(input) {
    const decimal = input.decimal();
    if (!decimal) throw input.mustBe('a decimal number');
    return `[${-decimal.scale},${decimal.unscaled}]`;
  },
};

const uuid: PlainTag = {
  write(output, content) {
    const hex = hexIn(content);
    if (hex?.length === 32) output.plainString(hex.replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-'));
  },
  contentOf(input) {
    if (!UUID.test(input.text())) throw input.mustBe('a UUID');
    return bytesJson(input.text().replaceAll('-', ''));
  },
};

export const [BIG_POSITIVE, BIG_NEGATIVE, STRING_REFERENCES, SELF_DESCRIBED] = [2, 3, 256, 55_799];

export const PLAIN_TAGS = new Map<number | bigint, PlainTag>([
  [0, textTime],
  [1, epochTime],
  [BIG_POSITIVE, bigInteger((size) => size)],
  [BIG_NEGATIVE, bigInteger((size) => -1n - size)],
  [4, decimalFraction],
  [37, uuid],
  [SELF_DESCRIBED, { write: (output, content) => output.raw(content.json) }],
]);

/** Rewrites a tag that was just written in its general form from `start`, if it has a plain form. */
export function simplifyTag(output: JsonOutput, tag: number | bigint, start: number, contentStart: number): void {
  const plain = PLAIN_TAGS.get(tag);
  if (!plain) return;
  const general = output.cut(start);
  plain.write(output, new JsonInput(general.subarray(contentStart - start, -1)));
  if (output.length === start) output.raw(general);
}
