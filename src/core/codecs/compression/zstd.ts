import { messageOf } from '../../errors.js';
import { asBuffer, MAX_DECODED_BYTES, type SyncCodec, tooLarge } from '../codec.js';
import { Cursor } from '../cursor.js';

const MAGIC = 0xfd2fb528;
const SKIPPABLE_MAGIC = 0x184d2a5;
const MAX_BLOCK_BYTES = 128 * 1024;
const [REPEAT_BLOCK, COMPRESSED_BLOCK] = [1, 2];
/** The library reports zstd's `dstSize_tooSmall` only by its number. */
const OUTPUT_IS_FULL = /code -70$/;

/** Moves past one frame (RFC 8878), and returns the least and the most that the frame can expand to. */
function measureFrame(cursor: Cursor): { least: number; most: number } {
  const flags = cursor.byte();
  const isOneSegment = (flags & 0x20) !== 0;
  if (!isOneSegment) cursor.skip(1);
  if (cursor.take([0, 1, 2, 4][flags & 3] as number).some((byte) => byte !== 0))
    throw new Error('it was compressed with a dictionary');
  const size = cursor.take(flags >> 6 === 0 ? Number(isOneSegment) : 2 ** (flags >> 6));
  const declared = size.reduceRight((sum, byte) => sum * 256 + byte, 0) + (size.length === 2 ? 256 : 0);
  let [least, most] = [0, 0];
  for (let header = 0; (header & 1) === 0; ) {
    header = cursor.bytes.readUIntLE(cursor.skip(3), 3);
    const [type, length] = [(header >> 1) & 3, header >> 3];
    cursor.skip(type === REPEAT_BLOCK ? 1 : length);
    least += type === COMPRESSED_BLOCK ? 0 : length;
    most += type === COMPRESSED_BLOCK ? MAX_BLOCK_BYTES : length;
  }
  if (flags & 4) cursor.skip(4);
  if (declared > most) throw new Error('it is corrupt');
  return { least: Math.max(least, declared), most };
}

async function start(): Promise<SyncCodec> {
  const library = await import('@bokuweb/zstd-wasm');
  await library.init();

  // The library allocates whatever size a frame declares, so each frame is measured before the library sees it.
  function decode(body: Buffer): Buffer {
    const cursor = new Cursor(body);
    const parts: Buffer[] = [];
    let room = MAX_DECODED_BYTES;
    do {
      const start = cursor.skip(4);
      const magic = body.readUInt32LE(start);
      if (magic >>> 4 === SKIPPABLE_MAGIC) {
        cursor.skip(body.readUInt32LE(cursor.skip(4)));
        continue;
      }
      if (magic !== MAGIC) throw new Error('it has no zstd header');
      const { least, most } = measureFrame(cursor);
      if (least > room) throw tooLarge();
      try {
        const part = library.decompress(body.subarray(start, cursor.at), { defaultHeapSize: Math.min(most, room) });
        parts.push(asBuffer(part));
        room -= part.length;
      } catch (cause) {
        throw most > room && OUTPUT_IS_FULL.test(messageOf(cause)) ? tooLarge() : new Error('it is corrupt', { cause });
      }
    } while (!cursor.isDone);
    return parts.length === 1 ? (parts[0] as Buffer) : Buffer.concat(parts);
  }

  const encode = (body: Buffer) => asBuffer(library.compress(body, 3));
  return { name: 'zstd', kind: 'compression', label: 'zstd', decode, encode };
}

let started: Promise<SyncCodec> | undefined;

/** The library has one WebAssembly instance for the whole process, so it is started only once. */
export function loadZstd(): Promise<SyncCodec> {
  started ??= start();
  return started;
}
