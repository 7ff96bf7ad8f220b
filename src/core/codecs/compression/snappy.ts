import { snappyCompressor, snappyUncompressor } from 'hysnappy';
import { asBuffer, MAX_DECODED_BYTES, type SyncCodec, startsWith, tooLarge } from '../codec.js';

/** Snappy's densest element turns 3 bytes into 64. */
const MAX_RATIO = 22;
/** These start snappy's framing format and snappy-java's. */
const STREAM_HEADERS = ['\xff\x06\0\0sNaPpY', '\x82SNAPPY\0'].map((text) => Buffer.from(text, 'latin1'));
const [uncompress, compress] = [snappyUncompressor(), snappyCompressor()];

/** The library must be told the expanded size, which a body starts with, in seven bits to a byte. */
function expandedSize(body: Buffer): number {
  const head = body.subarray(0, body.subarray(0, 5).findIndex((byte) => byte < 0x80) + 1);
  const size = head.reduceRight((sum, byte) => sum * 0x80 + (byte & 0x7f), 0);
  if (head.length === 0 || size > body.length * MAX_RATIO) throw new Error('it is corrupt');
  if (size > MAX_DECODED_BYTES) throw tooLarge();
  return size;
}

export const snappy: SyncCodec = {
  name: 'snappy',
  kind: 'compression',
  label: 'snappy',
  decode(body) {
    if (STREAM_HEADERS.some((header) => startsWith(body, header)))
      throw new Error('it is a framed stream, and evt reads only raw snappy');
    const size = expandedSize(body);
    try {
      return asBuffer(uncompress(body, size));
    } catch (cause) {
      throw new Error('it is corrupt', { cause });
    }
  },
  encode: (body) => asBuffer(compress(body)),
};
