// The common shape of the messages that foreign brokers send and receive.
import type { AttributeValue } from '../events/cloud-event.js';

/** A message header, or one field of a Redis stream entry. */
export interface Header {
  name: Buffer;
  value: Buffer;
  /** The broker's own name for the value's type, where its headers have types. */
  type?: string | undefined;
  /** The decoded value, for a header whose bytes are not text: a number or a time, for example. */
  decoded?: AttributeValue | undefined;
}

export interface Message {
  /** The subject, routing key or stream key. */
  route: string;
  /** The broker's ordering key, such as a message group or an event stream. */
  key?: string | undefined;
  /** Headers keep their order, and a name may repeat. */
  headers: readonly Header[];
  properties?: Record<string, string> | undefined;
  /** Undefined for a message that has only fields, such as a Redis stream entry. */
  body: Buffer | undefined;
  /** Whether the broker marks the body as binary. A binary body must not be shown as JSON. */
  isBinary?: boolean | undefined;

  // The fields below are fallbacks for CloudEvents attributes that the message does not carry itself.
  id: string;
  source: string;
  type: string;
  time?: number | undefined;
  contentType?: string | undefined;
}

/** A protocol binding says where a broker's messages keep CloudEvents attributes. */
export interface Binding {
  /** Gives the attribute that each header carries, or undefined for a header that carries none. */
  attributesIn(headers: readonly Header[]): (string | undefined)[];
  /** Returns the header name under which to add a new attribute to a binary-mode CloudEvent. */
  headerFor(attribute: string, headers: readonly Header[]): string;
  percentEncoded?: boolean;
  /** The property that carries each attribute when no header does. */
  properties?: Record<string, string>;
  /** The event attribute under which `Message.key` is shown. */
  keyAttribute?: string;
  /** The header in which an edited message keeps the original event's id, if the message is not a CloudEvent. */
  causeHeader?: string;
  /** Whether a body may be the envelope that EventBridge puts around an event. */
  envelopes?: boolean;
}

export function textHeader(name: string, value: string): Header {
  return { name: Buffer.from(name), value: Buffer.from(value) };
}

/** Serializes a message as JSON text, so that a dead letter can carry the message. */
export function packMessage({ headers, body, ...rest }: Message): string {
  const packed = headers.map((header) => ({
    ...header,
    name: header.name.toString('base64'),
    value: header.value.toString('base64'),
  }));
  return JSON.stringify({ ...rest, headers: packed, body: body?.toString('base64') });
}

export function unpackMessage(json: string): Message {
  const { headers, body, ...rest } = JSON.parse(json);
  const unpacked = (headers as { name: string; value: string }[]).map((header) => ({
    ...header,
    name: Buffer.from(header.name, 'base64'),
    value: Buffer.from(header.value, 'base64'),
  }));
  return { ...rest, headers: unpacked, body: body === undefined ? undefined : Buffer.from(body, 'base64') };
}
