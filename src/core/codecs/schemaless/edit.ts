// MessagePack and CBOR have more types than JSON. An edit keeps them by copying every item whose JSON is unchanged.
import { textOfJson } from '../../json/members.js';
import type { SyncCodec } from '../codec.js';
import { JsonInput } from '../json-input.js';
import { type JsonOutput, shortestFloat } from '../json-output.js';
import { type Original, originalsOf } from '../originals.js';

export const BYTES = '$base64';
const INTEGER = /^-?(?:0|[1-9]\d*)$/;

export interface Syntax {
  decode(item: Buffer): Buffer;
  /** Returns the elements of an array, or the keys and values of a map in turn. Any other item gives undefined. */
  childrenOf(item: Buffer, type: 'array' | 'object'): Original[] | undefined;
  headOf(type: 'array' | 'object', count: number): Buffer;
  /** Returns the width of an item that is a float. */
  floatBitsOf(item: Buffer): 32 | 64 | undefined;
  /** The first byte of a float of each width. */
  floatCodes: Record<32 | 64, number>;
  integer(input: JsonInput): Uint8Array;
  scalar(value: string | boolean | null | Uint8Array): Uint8Array;
  /** Encodes a type that only this format has, if the JSON or the original asks for one. */
  ownType(input: JsonInput, members: Map<string, JsonInput> | undefined, original?: Original): Uint8Array | undefined;
}

export function schemalessCodec(name: string, syntax: Syntax): SyncCodec {
  return {
    name,
    kind: 'format',
    label: `application/${name}`,
    decode: syntax.decode,
    encode: (json, bytes) =>
      Buffer.from(encodeItem(syntax, JsonInput.of(json), bytes && { bytes, json: syntax.decode(bytes) })),
  };
}

export function writeBytes(output: JsonOutput, bytes: Buffer): void {
  output.ascii(`{"${BYTES}":"${bytes.toString('base64')}"}`);
}

/** Returns the values of an object that has exactly these members. */
export function onlyMembers(members: Map<string, JsonInput> | undefined, ...names: string[]): JsonInput[] {
  const values = names.flatMap((name) => members?.get(name) ?? []);
  return members?.size === names.length && values.length === names.length ? values : [];
}

export function encodeItem(syntax: Syntax, input: JsonInput, original?: Original): Uint8Array {
  if (original?.json.equals(input.json)) return original.bytes;
  const { type } = input;
  const children =
    original && (type === 'array' || type === 'object') ? syntax.childrenOf(original.bytes, type) : undefined;
  const entries = type === 'object' ? input.entries() : undefined;
  if (!children) {
    const members = entries && new Map(entries);
    const own = syntax.ownType(input, members, original);
    if (own) return own;
    const [base64] = onlyMembers(members, BYTES);
    if (base64) return syntax.scalar(base64.bytes());
  }
  if (entries) return encodeMap(syntax, input, entries, children ?? []);
  if (type === 'array') {
    const elements = input.elements();
    const originals = originalsOf(elements, children ?? []);
    const items = elements.map((element, index) => encodeItem(syntax, element, originals[index]));
    return Buffer.concat([syntax.headOf(type, items.length), ...items]);
  }
  const floatBits = original && syntax.floatBitsOf(original.bytes);
  if (type === 'number' || (floatBits && input.isFloat)) return encodeNumber(syntax, input, floatBits);
  return syntax.scalar(type === 'string' ? input.text() : type === 'null' ? null : input.boolean());
}

/** A float stays a float of its width, unless that would change the number. */
function encodeNumber(syntax: Syntax, input: JsonInput, floatBits: 32 | 64 | undefined): Uint8Array {
  const text = input.json.toString();
  if (INTEGER.test(text) && !(floatBits && Number.isSafeInteger(Number(text)))) return syntax.integer(input);
  const value = input.float(64);
  const bits = floatBits === 32 && Object.is(shortestFloat(Math.fround(value)), value) ? 32 : 64;
  return Buffer.concat([Buffer.of(syntax.floatCodes[bits]), input.floatBytes(bits).reverse()]);
}

function encodeMap(syntax: Syntax, input: JsonInput, entries: [string, JsonInput][], children: Original[]): Buffer {
  // Keys such as 1 and "1" have the same name in JSON, so each name has a list of entries, with the first at its end.
  const originals = new Map<string, [Original, Original][]>();
  let hasIntegerKeys = children.length > 0;
  for (let index = children.length - 2; index >= 0; index -= 2) {
    const entry = children.slice(index, index + 2) as [Original, Original];
    const key = entry[0].json.toString();
    hasIntegerKeys &&= INTEGER.test(key);
    if (!originals.get(textOfJson(key))?.push(entry)) originals.set(textOfJson(key), [entry]);
  }
  const items = entries.flatMap(([name, value]) => {
    const [key, original] = originals.get(name)?.pop() ?? [];
    const keyJson = hasIntegerKeys && INTEGER.test(name) ? name : JSON.stringify(name);
    return [key?.bytes ?? encodeItem(syntax, input.withJson(keyJson)), encodeItem(syntax, value, original)];
  });
  return Buffer.concat([syntax.headOf('object', entries.length), ...items]);
}
