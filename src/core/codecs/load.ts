import { gunzipSync, gzipSync } from 'node:zlib';
import { invalid, quoted } from '../errors.js';
import { type Codec, type CodecOptions, MAX_DECODED_BYTES } from './codec.js';

/** Loads the codec that a value of `--decode` or `--encode` names, with its library and its schema. */
export async function loadCodec(spec: string, _options: CodecOptions): Promise<Codec> {
  if (spec !== 'gzip') throw invalid(`${quoted(spec)} is not a format that evt knows`);
  return {
    name: 'gzip',
    kind: 'compression',
    label: 'gzip',
    decode: (body) => gunzipSync(body, { maxOutputLength: MAX_DECODED_BYTES }),
    encode: (body) => gzipSync(body),
  };
}
