import { randomBytes } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { MAX_DECODED_BYTES } from '../../src/core/codecs/codec.js';
import { loadCodec } from '../../src/core/codecs/load.js';
import { expectDamageIsHandled, hex, itWithPython, python } from '../support/codecs.js';

const TEXT = Buffer.from(JSON.stringify(Array.from({ length: 9000 }, (_, id) => ({ id, name: `Zoë ${id * 7919}` }))));
const HELPERS = `import gzip, zlib, zstandard, cramjam
def streamed(b):
    stream = zstandard.ZstdCompressor(write_checksum=True).compressobj()
    return stream.compress(b) + stream.flush()
def unzstd(b): return zstandard.ZstdDecompressor().decompressobj().decompress(b)
b = given[0]
`;

itWithPython.each([
  ['gzip', 'gzip.compress(b)', 'gzip.decompress(b)'],
  ['gzip', 'gzip.compress(b[:-9]) + gzip.compress(b[-9:])', 'gzip.decompress(b)'],
  ['deflate', 'zlib.compress(b)', 'zlib.decompress(b)'],
  ['deflate', 'zlib.compress(b)[2:-4]', 'zlib.decompress(b, -15)'],
  ['br', 'cramjam.brotli.compress(b, 4)', 'cramjam.brotli.decompress(b)'],
  ['zstd', 'zstandard.compress(b)', 'zstandard.decompress(b)'],
  ['zstd', 'streamed(b)', 'unzstd(b)'],
  ['zstd', 'streamed(b[:300]) + bytes.fromhex("502a4d180100000007") + zstandard.compress(b[300:])', 'unzstd(b)'],
  ['snappy', 'cramjam.snappy.compress_raw(b)', 'cramjam.snappy.decompress_raw(b)'],
])('reads %s from %s, and writes an edit in the same variant', async (spec, write, read) => {
  const codec = await loadCodec(spec, {});
  const plain = Buffer.concat([TEXT, randomBytes(70_000)]);
  const [body, small] = await python(`${HELPERS}give(${write})\nb = b[:400]\ngive(${write})`, plain);
  expect((codec.decode(body) as Buffer).equals(plain)).toBe(true);
  const edit = Buffer.concat([plain, Buffer.from('edit')]);
  const [readBack] = await python(`${HELPERS}give(${read})`, await codec.encode(edit, body));
  expect(readBack.equals(edit)).toBe(true);
  expectDamageIsHandled(codec, small);
});

describe.each(['gzip', 'deflate', 'brotli', 'zstd', 'snappy'])('%s', (spec) => {
  it('takes an empty body and one at the limit, and refuses one past it', async () => {
    const codec = await loadCodec(spec, {});
    const roundTrip = (size: number) =>
      (codec.decode(codec.encode(Buffer.alloc(size, 'ab')) as Buffer) as Buffer).length;
    expect([roundTrip(0), roundTrip(MAX_DECODED_BYTES)]).toEqual([0, MAX_DECODED_BYTES]);
    expect(() => roundTrip(MAX_DECODED_BYTES + 1)).toThrow('it expands past 64 MiB');
  });

  it('refuses every truncated body, and bytes after the end', async () => {
    const codec = await loadCodec(spec, {});
    const body = await codec.encode(TEXT.subarray(0, 600));
    for (let length = 0; length < body.length; length++) expect(() => codec.decode(body.subarray(0, length))).toThrow();
    expect(() => codec.decode(Buffer.concat([body, Buffer.from('more')]))).toThrow();
  });
});

itWithPython('says why it refuses framed snappy, and zstd with a dictionary', async () => {
  const [framed] = await python(`${HELPERS}give(cramjam.snappy.compress(b))`, TEXT);
  const [snappy, zstd] = [await loadCodec('snappy', {}), await loadCodec('zstd', {})];
  expect(() => snappy.decode(framed)).toThrow('reads only raw snappy');
  expect(() => zstd.decode(hex('28b52ffd 21 07 01 090000 61'))).toThrow('with a dictionary');
});

it('refuses a zstd frame that declares no size and repeats one byte for gigabytes', async () => {
  const codec = await loadCodec('zstd', {});
  const body = hex(`28b52ffd 0058 ${'02001041'.repeat(50_000)} 03001041`);
  expect(() => codec.decode(body)).toThrow('it expands past 64 MiB');
});

itWithPython('refuses a zstd stream whose compressed blocks expand past the limit', async () => {
  const [body] = await python(`${HELPERS}give(streamed(b * 40_000_000))`, Buffer.from('ab'));
  const codec = await loadCodec('zstd', {});
  expect(() => codec.decode(body)).toThrow('it expands past 64 MiB');
});
