// Shows any message as a CloudEvent. Decoding never fails and has no size limit, as the broker accepted the message.
import { isUtf8 } from 'node:buffer';
import type { AttributeValue } from '../events/cloud-event.js';
import { decodeHeaderValue } from '../events/headers.js';
import { StoredEvent } from '../events/stored-event.js';
import { CLOSE_OBJECT } from '../json/characters.js';
import { setValue } from '../json/edit.js';
import { envelopeOf, partsOfEnvelope } from './envelope.js';
import { type EventParts, type SplitJson, splitJsonOf } from './event-json.js';
import { bodyFieldOf, fieldsAsJson } from './fields.js';
import type { Binding, Header, Message } from './message.js';

/** Returns, for each header, the name of the CloudEvents attribute that it carries, if any. */
export function headerAttributes({ headers, body }: Message, binding: Binding): (string | undefined)[] {
  const bodyField = body ? undefined : bodyFieldOf(headers);
  if (bodyField === -1) return [];
  const attributes = binding.attributesIn(headers);
  return bodyField === undefined ? attributes : attributes.with(bodyField, undefined);
}

function attributeValueOf({ value, decoded }: Header, { percentEncoded }: Binding): AttributeValue {
  if (decoded !== undefined) return decoded;
  if (!isUtf8(value)) return value.toString('base64');
  try {
    return percentEncoded ? decodeHeaderValue(value.toString()) : value.toString();
  } catch {
    // A value that is not properly encoded is shown as it is.
    return value.toString();
  }
}

function attributesOf(message: Message, binding: Binding): Map<string, AttributeValue> | undefined {
  const { headers, properties, key, body } = message;
  let attributes: Map<string, AttributeValue> | undefined;
  const set = (name: string, value: AttributeValue) => {
    attributes = (attributes ?? new Map()).set(name, value);
  };
  if (headers.length > (body ? 0 : 1))
    for (const [index, name] of headerAttributes(message, binding).entries())
      if (name !== undefined) set(name, attributeValueOf(headers[index] as Header, binding));
  for (const name in properties && binding.properties) {
    const value = properties?.[binding.properties?.[name] as string];
    if (value && !attributes?.has(name)) set(name, value);
  }
  if (binding.keyAttribute && key !== undefined) set(binding.keyAttribute, key);
  return attributes;
}

export function bodyOf({ body, headers }: Message): Buffer {
  return body ?? headers[bodyFieldOf(headers)]?.value ?? fieldsAsJson(headers);
}

export function partsOf(message: Message, binding: Binding): EventParts {
  const { id, source, type, time, contentType, isBinary } = message;
  const body = bodyOf(message);
  const envelope = binding.envelopes && envelopeOf(body);
  if (envelope) return partsOfEnvelope(envelope, id);
  return { id, source, type, time, contentType, isBinary, body, attributes: attributesOf(message, binding) };
}

export function splitJsonOfMessage(message: Message, binding: Binding): SplitJson {
  const split = splitJsonOf(partsOf(message, binding));
  if (split.opening !== '' || !binding.keyAttribute) return split;
  const json = setValue(split.json.toString(), [binding.keyAttribute], JSON.stringify(message.key ?? null));
  return { opening: '', json: Buffer.from(json) };
}

export function eventOfMessage(message: Message, binding: Binding): StoredEvent {
  const { opening, json } = splitJsonOfMessage(message, binding);
  return new StoredEvent(opening === '' ? json : Buffer.concat([Buffer.from(opening), json, Buffer.of(CLOSE_OBJECT)]));
}
