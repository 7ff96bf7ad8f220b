import { membersOf, objectOf, textOfJson } from '../../json/members.js';
import { Cursor, varintBytes, zigzagBytes } from '../cursor.js';
import type { JsonInput } from '../json-input.js';
import { originalsOf } from '../originals.js';
import { fieldsJson, messageJson } from './decode.js';
import { type FieldPlan, fullNameOf, GROUP, GROUP_END, type MessagePlan, SIZED } from './plan.js';
import { isNullValue } from './scalars.js';
import { ANY_TYPE, hasOwnForm, valuesOf } from './well-known.js';
import { readTag, skipValue, valueEnd } from './wire.js';

/** One occurrence of a field in the original. `whole` includes the tag. */
interface Occurrence {
  whole: Buffer;
  value: Buffer;
}

/** Groups a message's bytes by field. The unknown fields are under `undefined`, in their order. */
function occurrencesOf(plan: MessagePlan, bytes: Buffer): Map<FieldPlan | undefined, Occurrence[]> {
  const found = new Map<FieldPlan | undefined, Occurrence[]>();
  for (const cursor = new Cursor(bytes); !cursor.isDone; ) {
    const start = cursor.at;
    const tag = readTag(cursor);
    const value = bytes.subarray(skipValue(cursor, tag), valueEnd(cursor, tag));
    const [field, occurrence] = [plan.byId[tag >>> 3], { whole: bytes.subarray(start, cursor.at), value }];
    if (!found.get(field)?.push(occurrence)) found.set(field, [occurrence]);
  }
  return found;
}

/** Encodes a message. Its unknown fields, and the fields whose JSON is unchanged, keep the bytes of `original`. */
export function encodeMessage(plan: MessagePlan, input: JsonInput, original?: Buffer): Buffer {
  if (original && messageJson(plan, original).equals(input.json)) return original;
  const values = plan.wellKnown === 'Any' ? anyValues(plan, input, original) : valuesOf(plan, input);
  return encodeFields(plan, input, values, original);
}

function encodeFields(plan: MessagePlan, input: JsonInput, values: Map<string, JsonInput>, original?: Buffer): Buffer {
  const occurrences = original && occurrencesOf(plan, original);
  const shown = original && membersOf(fieldsJson(plan, original));
  const oneofs = new Map<string | undefined, string>();
  const parts = plan.fields
    .toSorted((a, b) => a.id - b.id)
    .flatMap((field) => {
      const value = values.get(field.name);
      if (!value || (value.type === 'null' && !takesNull(field))) {
        if (field.isRequired) throw input.problem(`lacks the required field ${field.name}`);
        return [];
      }
      const rival = field.oneof && oneofs.get(field.oneof);
      if (rival)
        throw input.problem(`has both ${rival} and ${field.name}, but the oneof ${field.oneof} takes only one`);
      oneofs.set(field.oneof, field.name);
      const before = shown?.has(field.name) ? (occurrences?.get(field) ?? []) : [];
      return shown?.get(field.name)?.equals(value.json)
        ? before.map(({ whole }) => whole)
        : encodeField(field, value, before);
    });
  return Buffer.concat([...parts, ...(occurrences?.get(undefined) ?? []).map(({ whole }) => whole)]);
}

/** In most fields, null means that the field is not set. */
function takesNull(field: FieldPlan): boolean {
  return field.shape === 'single' && (field.message?.wellKnown === 'Value' || isNullValue(field));
}

function encodeField(field: FieldPlan, input: JsonInput, before: Occurrence[]): Buffer[] {
  const { message } = field;
  const values = before.map(({ value }) => value);
  if (field.shape === 'map')
    return encodeEntries(message as MessagePlan, input, values).map((entry) => tagged(field, entry));
  if (field.shape === 'single') {
    const value = message
      ? encodeMessage(message, input, values.length > 0 ? Buffer.concat(values) : undefined)
      : scalarBytes(field, input);
    const isDefault = field.wireType === SIZED ? value.length === 0 : value.every((byte) => byte === 0);
    return isDefault && !field.hasPresence ? [] : [tagged(field, value)];
  }
  const elements = input.elements();
  if (message) {
    const originals = originalsOf(
      elements,
      values.map((bytes) => ({ bytes, json: messageJson(message, bytes) })),
    );
    return elements.map((element, index) => tagged(field, encodeMessage(message, element, originals[index]?.bytes)));
  }
  const scalars = elements.map((element) => scalarBytes(field, element));
  if (!field.isPacked || scalars.length === 0) return scalars.map((value) => tagged(field, value));
  return [tagged(field, Buffer.concat(scalars), SIZED)];
}

function encodeEntries(entry: MessagePlan, input: JsonInput, before: Buffer[]): Buffer[] {
  const keyOf = (bytes: Buffer) => textOfJson(String(membersOf(fieldsJson(entry, bytes))?.get('key')));
  const originals = new Map(before.map((bytes) => [keyOf(bytes), bytes]));
  const [key, content] = entry.fields as [FieldPlan, FieldPlan];
  return input.entries().map(([name, value]) => {
    if (value.type === 'null' && !takesNull(content)) throw value.problem('cannot be null, because it is in a map');
    const isBare = key.kind !== 'string' && /^(?:-?\d+|true|false)$/.test(name);
    const values = new Map([
      ['key', value.withJson(isBare ? name : JSON.stringify(name))],
      ['value', value],
    ]);
    return encodeFields(entry, input, values, originals.get(name));
  });
}

function anyValues(plan: MessagePlan, input: JsonInput, original?: Buffer): Map<string, JsonInput> {
  const [urlField, valueField] = plan.fields as [FieldPlan, FieldPlan];
  const members = new Map(input.entries());
  const url = members.get(ANY_TYPE);
  if (!url) throw input.problem(`lacks "${ANY_TYPE}", which names the type of its message`);
  const inner = plan.find(url.text());
  const isWrapped = !inner || hasOwnForm(inner);
  if (isWrapped) input.fields(inner?.name ?? `${url.text()}, which the schema lacks`, [ANY_TYPE, 'value']);
  members.delete(ANY_TYPE);
  let value = isWrapped
    ? (members.get('value') ?? input.withJson('null'))
    : input.withJson(objectOf(Array.from(members, ([name, { json }]) => [name, json.toString()])));
  if (inner) {
    const last = (field: FieldPlan) => original && occurrencesOf(plan, original).get(field)?.at(-1)?.value;
    const bytes = encodeMessage(inner, value, last(urlField)?.toString() === url.text() ? last(valueField) : undefined);
    value = input.withJson(`"${bytes.toString('base64')}"`);
  }
  return new Map([
    [urlField.name, url],
    [valueField.name, value],
  ]);
}

function tagged({ id, wireType: usual }: FieldPlan, value: Buffer, wireType = usual): Buffer {
  const tag = varintBytes(id * 8 + wireType);
  if (wireType === GROUP) return Buffer.concat([tag, value, varintBytes(id * 8 + GROUP_END)]);
  return Buffer.concat(wireType === SIZED ? [tag, varintBytes(value.length), value] : [tag, value]);
}

function scalarBytes(field: FieldPlan, input: JsonInput): Buffer {
  const { kind } = field;
  if (kind === 'string') return Buffer.from(input.text());
  if (kind === 'bytes') return input.bytes();
  if (kind === 'bool') return varintBytes(Number(input.boolean()));
  if (field.enum) {
    if (input.type === 'number') return varintBytes(input.integer(32));
    if (input.type === 'null' && isNullValue(field)) return varintBytes(0);
    const { values } = field.enum;
    return varintBytes(values[input.symbol(fullNameOf(field.enum), Object.keys(values))] as number);
  }
  if (kind === 'float' || kind === 'double') return input.floatBytes(kind === 'float' ? 32 : 64);
  const bits = kind.endsWith('64') ? 64 : 32;
  // Canonical JSON puts 64-bit integers in quotes, so that form is taken too.
  const digits = bits === 64 ? /^"(-?\d+)"$/.exec(input.json.toString())?.[1] : undefined;
  const value = (digits ? input.withJson(digits) : input).integer(bits, !/^(?:uint|fixed)/.test(kind));
  if (kind.startsWith('sint')) return zigzagBytes(value);
  if (!kind.includes('fixed')) return varintBytes(value);
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64LE(BigInt.asUintN(64, value));
  return bytes.subarray(0, bits / 8);
}
