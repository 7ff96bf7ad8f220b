import { EvtError } from '../../errors.js';
import { zigzagBytes } from '../cursor.js';
import type { JsonInput } from '../json-input.js';
import { writeJson } from '../json-output.js';
import { type Original, originalsOf } from '../originals.js';
import { AvroCursor, decodeAvro, writeValue } from './decode.js';
import type { AvroType } from './schema.js';
import { countOf } from './time-types.js';

type OfKind<Kind> = Extract<AvroType, { kind: Kind }>;

/** Marks a value as a field's default. In a default, bytes and decimals are text with one character for each byte. */
const DEFAULT = Symbol('default');
type Source = Original | typeof DEFAULT | undefined;

export function readOriginal(type: AvroType, cursor: AvroCursor): Original {
  const start = cursor.at;
  const json = writeJson((output) => writeValue(output, type, cursor));
  return { json, bytes: cursor.bytes.subarray(start, cursor.at) };
}

export const sizedBytes = (bytes: Buffer) => Buffer.concat([zigzagBytes(bytes.length), bytes]);

/** Encodes a value. Whatever has the same JSON as in the original keeps its bytes, and so its branch of a union. */
export function encodeValue(type: AvroType, input: JsonInput, source?: Source): Buffer {
  const original = source === DEFAULT ? undefined : source;
  if (original?.json.equals(input.json)) return original.bytes;
  const cursor = original && new AvroCursor(original.bytes);
  const inherited = source === DEFAULT ? DEFAULT : undefined;
  switch (type.kind) {
    case 'null':
      if (input.type !== 'null') throw input.mustBe('null');
      return Buffer.alloc(0);
    case 'boolean':
      return Buffer.of(Number(input.boolean()));
    case 'int':
    case 'long': {
      const count = type.time && input.type !== 'number' ? input.withJson(String(countOf(type.time, input))) : input;
      return zigzagBytes(count.integer(type.kind === 'int' ? 32 : 64));
    }
    case 'float':
    case 'double':
      return input.floatBytes(type.kind === 'float' ? 32 : 64);
    case 'string':
      return sizedBytes(Buffer.from(input.text()));
    case 'bytes': {
      const bytes = inherited ? Buffer.from(input.text(), 'latin1') : bytesOf(type, input);
      if (type.size === undefined) return sizedBytes(bytes);
      if (bytes.length !== type.size) throw input.mustBe(`${type.size} bytes long`);
      return bytes;
    }
    case 'enum':
      return zigzagBytes(type.symbols.indexOf(input.symbol(type.name, type.symbols)));
    case 'array': {
      const elements = input.elements();
      const originals = originalsOf(
        elements,
        itemsAt(cursor, (at) => readOriginal(type.items, at)),
      );
      return blockOf(elements.map((element, index) => encodeValue(type.items, element, originals[index] ?? inherited)));
    }
    case 'map': {
      const originals = new Map(itemsAt(cursor, (at) => [at.sized().toString(), readOriginal(type.items, at)]));
      const entryOf = ([key, value]: [string, JsonInput]) =>
        Buffer.concat([sizedBytes(Buffer.from(key)), encodeValue(type.items, value, originals.get(key) ?? inherited)]);
      return blockOf(input.entries().map(entryOf));
    }
    case 'record':
      return encodeRecord(type, input, cursor, inherited);
    case 'union':
      return encodeUnion(type, input, cursor, inherited);
  }
}

function itemsAt<Item>(cursor: AvroCursor | undefined, read: (cursor: AvroCursor) => Item): Item[] {
  const items: Item[] = [];
  if (!cursor) return items;
  for (let count = cursor.blockCount(); count > 0; count = cursor.blockCount())
    for (let index = 0; index < count; index++) items.push(read(cursor));
  return items;
}

function blockOf(items: Buffer[]): Buffer {
  return Buffer.concat(items.length === 0 ? [Buffer.of(0)] : [zigzagBytes(items.length), ...items, Buffer.of(0)]);
}

function bytesOf({ decimal, size }: OfKind<'bytes'>, input: JsonInput): Buffer {
  if (!decimal) return input.bytes();
  const { precision, scale } = decimal;
  const value = input.scaled(scale);
  if (value === undefined || String(value).replace('-', '').length > precision)
    throw input.mustBe(`a number with at most ${precision - scale} digits before the point and ${scale} after it`);
  let length = size ?? 1;
  while (BigInt.asIntN(length * 8, value) !== value) length++;
  return Buffer.from(
    BigInt.asUintN(length * 8, value)
      .toString(16)
      .padStart(length * 2, '0'),
    'hex',
  );
}

function encodeRecord(
  type: OfKind<'record'>,
  input: JsonInput,
  cursor: AvroCursor | undefined,
  inherited: Source,
): Buffer {
  const values = input.fields(
    type.name,
    type.fields.map(({ name }) => name),
  );
  const parts = type.fields.map(({ name, type: fieldType, defaultJson }) => {
    const original = cursor && readOriginal(fieldType, cursor);
    const value = values.get(name);
    if (value) return encodeValue(fieldType, value, original ?? inherited);
    if (defaultJson === undefined) throw input.problem(`lacks the field ${name}, which has no default`);
    return encodeValue(fieldType, input.withJson(defaultJson), DEFAULT);
  });
  return Buffer.concat(parts);
}

/** Chooses the first branch that holds the value exactly, or else the first that takes it. The original's is first. */
function encodeUnion(
  type: OfKind<'union'>,
  input: JsonInput,
  cursor: AvroCursor | undefined,
  inherited: Source,
): Buffer {
  const before = cursor?.choice(type.branches, 'a branch');
  const original = cursor && before && readOriginal(before, cursor);
  const branches = type.branches.filter((branch) => (branch.kind === 'null') === (input.type === 'null'));
  const problems = new Set<string>();
  let inexact: Buffer | undefined;
  for (const branch of branches.toSorted((a, b) => Number(b === before) - Number(a === before))) {
    try {
      const value = encodeValue(branch, input, branch === before ? original : inherited);
      const bytes = Buffer.concat([zigzagBytes(type.branches.indexOf(branch)), value]);
      if (branches.length === 1 || inherited || isExact(branch, input, value)) return bytes;
      inexact ??= bytes;
    } catch (error) {
      if (branches.length === 1 || !(error instanceof EvtError)) throw error;
      problems.add(error.message);
    }
  }
  if (inexact) return inexact;
  if (branches.length === 0) throw input.type === 'null' ? input.problem('cannot be null') : input.mustBe('null');
  throw input.problem('fits no branch of its union', [...problems].join('; '));
}

/** Only a float can round the value that it takes. */
function isExact(type: AvroType, input: JsonInput, bytes: Buffer): boolean {
  if (input.type !== 'number' || (type.kind !== 'float' && type.kind !== 'double')) return true;
  const [wanted, stored] = [input, input.withJson(decodeAvro(type, bytes).toString())];
  const places = wanted.decimal()?.scale ?? 0;
  return wanted.scaled(places) === stored.scaled(places);
}
