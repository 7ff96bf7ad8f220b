import { asBuffer, MAX_DECODED_BYTES, type SyncCodec, startsWith, tooLarge } from '../codec.js';
import { Cursor } from '../cursor.js';

const FRAMED_HEADER = Buffer.from('\xff\x06\0\0sNaPpY', 'latin1');
const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');
/** snappy-java's magic is followed by two version numbers. */
const XERIAL_HEADER_BYTES = 16;
const [COMPRESSED_CHUNK, PLAIN_CHUNK, FIRST_SKIPPABLE_CHUNK] = [0, 1, 0x80];
const CHUNK_BYTES = 32 * 1024;
/** Snappy's densest element turns 3 bytes into 64. */
const MAX_RATIO = 22;

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  return crc;
});

/** The framing format's checksum, which is a CRC-32C that is rotated and offset. */
function checksumOf(bytes: Buffer): number {
  let crc = -1;
  for (let at = 0; at < bytes.length; at++)
    crc = (CRC_TABLE[(crc ^ (bytes[at] as number)) & 0xff] as number) ^ (crc >>> 8);
  return (((~crc >>> 15) | (~crc << 17)) + 0xa282ead8) >>> 0;
}

interface Block {
  bytes: Buffer;
  isPlain?: boolean;
  checksum?: number;
}

function framedBlocks(body: Buffer): Block[] {
  const blocks: Block[] = [];
  for (const cursor = new Cursor(body); !cursor.isDone; ) {
    const type = cursor.byte();
    const chunk = cursor.take(body.readUIntLE(cursor.skip(3), 3));
    if (type >= FIRST_SKIPPABLE_CHUNK) continue;
    if (type > PLAIN_CHUNK || chunk.length < 4) throw new Error('it is corrupt');
    blocks.push({ bytes: chunk.subarray(4), isPlain: type === PLAIN_CHUNK, checksum: chunk.readUInt32LE(0) });
  }
  return blocks;
}

function xerialBlocks(body: Buffer): Block[] {
  const blocks: Block[] = [];
  for (const cursor = new Cursor(body); !cursor.isDone; ) {
    // Streams may be joined, so a header can come before any block.
    if (startsWith(body.subarray(cursor.at), XERIAL_MAGIC)) cursor.skip(XERIAL_HEADER_BYTES);
    else blocks.push({ bytes: cursor.take(body.readUInt32BE(cursor.skip(4))) });
  }
  return blocks;
}

function sizeOf({ bytes, isPlain }: Block): number {
  const size = isPlain ? bytes.length : Number(new Cursor(bytes).varint());
  if (size > bytes.length * MAX_RATIO) throw new Error('it is corrupt');
  return size;
}

/** Reads raw snappy, the framing format and snappy-java's framing. A new body is raw. */
export async function loadSnappy(): Promise<SyncCodec & { decodeRaw(body: Buffer): Buffer }> {
  const library = await import('hysnappy');
  const [uncompress, compress] = [library.snappyUncompressor(), library.snappyCompressor()];

  function expand(block: Block): Buffer {
    let bytes = block.bytes;
    try {
      if (!block.isPlain) bytes = asBuffer(uncompress(bytes, sizeOf(block)));
    } catch (cause) {
      throw new Error('it is corrupt', { cause });
    }
    if (block.checksum !== undefined && block.checksum !== checksumOf(bytes)) throw new Error('its checksum is wrong');
    return bytes;
  }

  function expandAll(blocks: Block[]): Buffer {
    if (blocks.reduce((sum, block) => sum + sizeOf(block), 0) > MAX_DECODED_BYTES) throw tooLarge();
    return blocks.length === 1 ? expand(blocks[0] as Block) : Buffer.concat(blocks.map(expand));
  }

  function encode(body: Buffer, original?: Buffer): Buffer {
    const isFramed = original && startsWith(original, FRAMED_HEADER);
    if (!original || !(isFramed || startsWith(original, XERIAL_MAGIC))) return asBuffer(compress(body));
    const parts: Uint8Array[] = [isFramed ? FRAMED_HEADER : original.subarray(0, XERIAL_HEADER_BYTES)];
    for (let at = 0; at < body.length; at += CHUNK_BYTES) {
      const chunk = body.subarray(at, at + CHUNK_BYTES);
      const block = compress(chunk);
      const head = Buffer.alloc(isFramed ? 8 : 4);
      if (isFramed) {
        head.writeUInt32LE((block.length + 4) * 256 + COMPRESSED_CHUNK, 0);
        head.writeUInt32LE(checksumOf(chunk), 4);
      } else head.writeUInt32BE(block.length);
      parts.push(head, block);
    }
    return Buffer.concat(parts);
  }

  const decodeRaw = (bytes: Buffer) => expandAll([{ bytes }]);
  function decode(body: Buffer): Buffer {
    if (startsWith(body, FRAMED_HEADER)) return expandAll(framedBlocks(body));
    return startsWith(body, XERIAL_MAGIC) ? expandAll(xerialBlocks(body)) : decodeRaw(body);
  }
  return { name: 'snappy', kind: 'compression', label: 'snappy', decode, decodeRaw, encode };
}
