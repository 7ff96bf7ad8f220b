/** A body that expands past this size is not decoded. */
export const MAX_DECODED_BYTES = 64 * 1024 * 1024;

/**
 * Converts message bodies in both directions. A compression gives other bytes, and a format gives compact JSON.
 * A codec returns a promise only when it must wait, because a promise for each message would slow a tail down.
 */
export interface Codec {
  /** The name that users see as a message's `encoding` or `format`, such as `gzip` or `protobuf`. */
  name: string;
  kind: 'compression' | 'format';
  /** The content type of a body in this format, or the content encoding of a body with this compression. */
  label?: string | undefined;
  /** Throws, with the reason as the error's message, if the body cannot be decoded. */
  decode(body: Buffer): Buffer | Promise<Buffer>;
  /** `original` is the body from which the JSON was decoded, whose schema and unknown fields the result keeps. */
  encode(decoded: Buffer, original?: Buffer): Buffer | Promise<Buffer>;
  /** Names the format of a body that has been decoded, where one codec reads several formats. */
  nameFor?(body: Buffer): string;
  close?(): Promise<void>;
}

export interface CodecOptions {
  /** The URL of a schema registry. */
  registry?: string | undefined;
}
