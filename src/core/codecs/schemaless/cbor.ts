import { type SyncCodec, trailingBytes } from '../codec.js';
import { JsonInput } from '../json-input.js';
import type { Original } from '../originals.js';
import { CborReader, FIRST_SIMPLE, FLOAT_CODES, LONG_SIMPLE, SIMPLE, TAG, TAG_VALUE } from './cbor-reader.js';
import { BIG_NEGATIVE, BIG_POSITIVE, bytesJson, PLAIN_TAGS, SELF_DESCRIBED, STRING_REFERENCES } from './cbor-tags.js';
import { encodeItem, onlyMembers, type Syntax, schemalessCodec } from './edit.js';

/** The command's bundle turns `import()` into `require()`, which cborg does not allow, and provides this instead. */
declare const importModule: ((specifier: string) => Promise<typeof import('cborg')>) | undefined;

const MAJOR_TYPES = { array: 4, object: 5, tag: 6 };
const HALF_FLOAT = 0xf9;

const majorTypeOf = (item: Buffer) => (item[0] as number) >> 5;

export async function loadCbor(): Promise<SyncCodec> {
  const library = await (typeof importModule === 'function' ? importModule('cborg') : import('cborg'));
  const readerOf = (item: Buffer) => new CborReader(item, library.Tokenizer);

  /** Every head is written like an unsigned integer, with its major type in the top three bits. */
  function headOf(type: keyof typeof MAJOR_TYPES, count: number | bigint): Buffer {
    const head = Buffer.from(library.encode(count));
    head[0] = (head[0] as number) | (MAJOR_TYPES[type] << 5);
    return head;
  }

  function tagged(tag: number | bigint, content: JsonInput, original?: Original): Buffer {
    return Buffer.concat([headOf('tag', tag), encodeItem(syntax, content, original)]);
  }

  function tagOf({ bytes }: Original): { tag: number | bigint; content: Original } | undefined {
    if (majorTypeOf(bytes) !== MAJOR_TYPES.tag) return undefined;
    const reader = readerOf(bytes);
    return { tag: reader.next().value, content: reader.readItem() };
  }

  const syntax: Syntax = {
    decode(item) {
      const { json, bytes } = readerOf(item).readItem();
      if (bytes.length < item.length) throw trailingBytes(item.length - bytes.length);
      return json;
    },
    childrenOf(item, type) {
      if (majorTypeOf(item) !== MAJOR_TYPES[type]) return undefined;
      const reader = readerOf(item);
      const count = reader.next().value * (type === 'object' ? 2 : 1);
      const children: Original[] = [];
      while (reader.hasItem(children.length, count)) children.push(reader.readItem());
      return children;
    },
    headOf,
    floatCodes: FLOAT_CODES,
    floatBitsOf: ([code]) =>
      code === FLOAT_CODES[32] ? 32 : code === FLOAT_CODES[64] || code === HALF_FLOAT ? 64 : undefined,
    integer(input) {
      const value = BigInt(input.json.toString());
      const size = value < 0n ? -1n - value : value;
      if (size < 2n ** 64n) return library.encode(value);
      const hex = size.toString(16);
      return tagged(
        value < 0n ? BIG_NEGATIVE : BIG_POSITIVE,
        input.withJson(bytesJson(hex.length % 2 ? `0${hex}` : hex)),
      );
    },
    scalar: (value) => library.encode(value),
    ownType(input, members, original) {
      const before = original && tagOf(original);
      if (before?.tag === SELF_DESCRIBED) return tagged(SELF_DESCRIBED, input, before.content);
      if (before?.tag === STRING_REFERENCES)
        throw input.problem('cannot be edited, because its strings refer to each other by position');
      const [tag, tagValue] = onlyMembers(members, TAG, TAG_VALUE);
      if (tag && tagValue) return tagged(tag.integer(64, false), tagValue, before?.content);
      const [simple] = onlyMembers(members, SIMPLE);
      if (simple) {
        const value = Number(simple.integer(8, false));
        return value < 24 ? Buffer.of(FIRST_SIMPLE + value) : Buffer.of(LONG_SIMPLE, value);
      }
      if (!original || !before || members || new JsonInput(original.json).type !== input.type) return undefined;
      const content = PLAIN_TAGS.get(before.tag)?.contentOf?.(input);
      return content === undefined ? undefined : tagged(before.tag, input.withJson(content));
    },
  };
  return schemalessCodec('cbor', syntax);
}
