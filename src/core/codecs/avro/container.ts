import { crc32, deflateRawSync } from 'node:zlib';
import { quoted } from '../../errors.js';
import { CLOSE_ARRAY, OPEN_ARRAY } from '../../json/characters.js';
import { MAX_DECODED_BYTES, type SyncCodec, startsWith, tooLarge, truncated } from '../codec.js';
import { loadSnappy } from '../compression/snappy.js';
import { inflateRaw } from '../compression/zlib.js';
import { loadZstd } from '../compression/zstd.js';
import { zigzagBytes } from '../cursor.js';
import { JsonInput } from '../json-input.js';
import { writeJson } from '../json-output.js';
import { type Original, originalsOf } from '../originals.js';
import { AvroCursor, writeValue } from './decode.js';
import { encodeValue, readOriginal, sizedBytes } from './encode.js';
import type { AvroParser, AvroType } from './schema.js';

const MAGIC = Buffer.from('Obj\x01');
const SYNC_BYTES = 16;
const MAX_KEPT_SCHEMAS = 100;

type Compression = Pick<SyncCodec, 'decode' | 'encode'>;

interface Container {
  header: Buffer;
  type: AvroType;
  compression: Compression;
  blocks: { count: number; cursor: AvroCursor }[];
  count: number;
}

export function isContainer(body: Buffer): boolean {
  return startsWith(body, MAGIC);
}

async function loadCompressions(): Promise<Map<string, Compression>> {
  const snappy = await loadSnappy();
  const checksumOf = (bytes: Buffer) => Buffer.from(crc32(bytes).toString(16).padStart(8, '0'), 'hex');
  const checkedSnappy: Compression = {
    decode(block) {
      const bytes = snappy.decodeRaw(block.subarray(0, -4));
      if (!checksumOf(bytes).equals(block.subarray(-4))) throw new Error('its checksum is wrong');
      return bytes;
    },
    encode: (bytes) => Buffer.concat([snappy.encode(bytes), checksumOf(bytes)]),
  };
  return new Map([
    ['null', { decode: (block) => block, encode: (bytes) => bytes }],
    // Python's writers leave part of zlib's checksum after the data.
    ['deflate', { decode: (block) => inflateRaw(block, 4), encode: (bytes) => deflateRawSync(bytes) }],
    ['snappy', checkedSnappy],
    ['zstandard', await loadZstd()],
  ]);
}

function readRecords({ blocks }: Container, read: (cursor: AvroCursor) => void): void {
  for (const { count, cursor } of blocks) {
    for (let index = 0; index < count; index++) read(cursor);
    cursor.expectEnd();
  }
}

/** Reads and edits container files, whose header holds their schema. */
export async function loadContainers(parse: AvroParser) {
  const compressions = await loadCompressions();
  const types = new Map<string, AvroType>();

  function typeFor(text: string): AvroType {
    if (types.size > MAX_KEPT_SCHEMAS) types.clear();
    const type = types.get(text) ?? parse('the schema in its header', text).type;
    types.set(text, type);
    return type;
  }

  function open(body: Buffer): Container {
    if (!isContainer(body)) throw new Error('it is not an Avro container file, so it needs a schema, as in avro:FILE');
    const cursor = new AvroCursor(body, MAGIC.length);
    const metadata = new Map<string, Buffer>();
    for (let count = cursor.blockCount(); count > 0; count = cursor.blockCount())
      for (let index = 0; index < count; index++) metadata.set(cursor.sized().toString(), cursor.sized());
    const sync = cursor.take(SYNC_BYTES);
    const codec = String(metadata.get('avro.codec') ?? 'null');
    const compression = compressions.get(codec);
    if (!compression) throw new Error(`it is compressed with ${quoted(codec)}, which evt cannot read`);
    const type = typeFor(String(metadata.get('avro.schema') ?? ''));
    const container: Container = { header: body.subarray(0, cursor.at), type, compression, blocks: [], count: 0 };
    for (let room = MAX_DECODED_BYTES; !cursor.isDone; ) {
      const [count, bytes] = [Number(cursor.zigzag()), compression.decode(cursor.sized())];
      if (count < 0 || !cursor.take(SYNC_BYTES).equals(sync)) throw new Error('it has a corrupt block');
      // Records of no bytes would let a small body claim any count, so the count may not exceed the bytes by much.
      if (count > bytes.length + 1000) throw truncated();
      room -= bytes.length;
      if (room < 0) throw tooLarge();
      container.blocks.push({ count, cursor: new AvroCursor(bytes) });
      container.count += count;
    }
    return container;
  }

  function decode(body: Buffer): Buffer {
    const container = open(body);
    const isList = container.count !== 1;
    return writeJson((output) => {
      if (isList) output.open(OPEN_ARRAY);
      readRecords(container, (cursor) => {
        writeValue(output, container.type, cursor);
        if (isList) output.comma();
      });
      if (isList) output.close(CLOSE_ARRAY);
    });
  }

  function encode(json: Buffer, original: Buffer): Buffer {
    const container = open(original);
    const { header, type, compression } = container;
    const before: Original[] = [];
    readRecords(container, (cursor) => before.push(readOriginal(type, cursor)));
    const input = JsonInput.of(json);
    const takesArray = (type.kind === 'union' ? type.branches : [type]).some(({ kind }) => kind === 'array');
    const records = input.type !== 'array' || (container.count === 1 && takesArray) ? [input] : input.elements();
    const originals = originalsOf(records, before);
    const bytes = Buffer.concat(records.map((record, index) => encodeValue(type, record, originals[index])));
    if (records.length === 0) return header;
    return Buffer.concat([
      header,
      zigzagBytes(records.length),
      sizedBytes(compression.encode(bytes)),
      header.subarray(-SYNC_BYTES),
    ]);
  }

  return { decode, encode };
}
