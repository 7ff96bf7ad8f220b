import type { Type } from 'protobufjs';
import { EvtError, quoted } from '../../errors.js';
import { compactJson } from '../../json/compact.js';
import { formatPath } from '../../json/edit.js';
import { compileSchema, type SchemaCheck } from '../../validation/compile-schema.js';
import { avroCodec } from '../avro/codec.js';
import { loadAvroParser } from '../avro/schema.js';
import type { SyncCodec } from '../codec.js';
import { Cursor } from '../cursor.js';
import { protobufCodec } from '../protobuf/codec.js';
import { messagesIn, parseProto } from '../protobuf/schema.js';
import type { RegisteredSchema } from './client.js';

/** Converts what follows the schema's id in a body. */
export type Format = Pick<SyncCodec, 'name' | 'decode' | 'encode'>;

/** The registry has these files built in, so a schema imports them without a reference. */
const BUILT_IN_PROTOS = new Map([
  [
    'confluent/type/decimal.proto',
    'package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }',
  ],
  ['google/type/date.proto', 'package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }'],
  ['google/type/decimal.proto', 'package google.type; message Decimal { string value = 1; }'],
  ['google/type/latlng.proto', 'package google.type; message LatLng { double latitude = 1; double longitude = 2; }'],
  [
    'google/type/money.proto',
    'package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }',
  ],
  [
    'google/type/timeofday.proto',
    'package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }',
  ],
]);

export async function formatOf(
  name: string,
  { schema, schemaType = 'AVRO' }: RegisteredSchema,
  references: Map<string, string>,
): Promise<Format> {
  if (schemaType === 'AVRO') return avroCodec((await loadAvroParser())(name, schema, [...references.values()]).type);
  if (schemaType === 'PROTOBUF') return protobufFormat(name, schema, references);
  if (schemaType === 'JSON') return jsonFormat(name, schema, references);
  throw new Error(`${name} has the type ${quoted(schemaType)}, which evt cannot read`);
}

async function protobufFormat(name: string, text: string, references: Map<string, string>): Promise<Format> {
  // Any other import without a reference is taken as empty. Most define only options, and a missing type is reported.
  const { messages } = await parseProto({ name, text }, (path) => ({
    name: path,
    text: references.get(path) ?? `syntax = "proto3"; ${BUILT_IN_PROTOS.get(path) ?? ''}`,
  }));
  const codecs = new Map<Type, SyncCodec>();

  /** Reads the indexes that lead through nested messages to the body's type. An empty list means the first message. */
  function codecAt(cursor: Cursor): SyncCodec {
    const count = cursor.zigzag();
    let type = messages[count === 0 ? 0 : Number(cursor.zigzag())];
    for (let depth = 1; type && depth < count; depth++) type = messagesIn(type)[Number(cursor.zigzag())];
    if (!type || count < 0) throw new Error(`it names a message that ${name} lacks`);
    if (!codecs.has(type)) codecs.set(type, protobufCodec(type));
    return codecs.get(type) as SyncCodec;
  }

  return {
    name: 'protobuf',
    decode(payload) {
      const cursor = new Cursor(payload);
      return codecAt(cursor).decode(payload.subarray(cursor.at));
    },
    encode(json, original, dropsUnknown) {
      const cursor = new Cursor(original ?? Buffer.of(0));
      const message = codecAt(cursor).encode(json, original?.subarray(cursor.at), dropsUnknown);
      return Buffer.concat([cursor.bytes.subarray(0, cursor.at), message]);
    },
  };
}

function jsonFormat(name: string, text: string, references: Map<string, string>): Format {
  let check: SchemaCheck | undefined;
  return {
    name: 'json',
    decode: (payload) => compactJson(payload).bytes,
    encode(json) {
      const { bytes } = compactJson(json);
      check ??= jsonCheck(text, references);
      const [error] = check(JSON.parse(bytes.toString())) ?? [];
      if (!error) return bytes;
      const steps = error.instancePath.split('/').slice(1);
      const path = formatPath(['data', ...steps.map((step) => (/^\d+$/.test(step) ? Number(step) : step))]);
      const facts = {
        symbols: (error.params.allowedValues as unknown[] | undefined)?.filter((one) => typeof one === 'string'),
      };
      throw new EvtError('invalid', `${path} ${error.message}, according to ${name}`, { facts });
    },
  };
}

/** A schema that Ajv cannot compile, such as one of draft 04, checks nothing, so that its messages can still be edited. */
function jsonCheck(text: string, references: Map<string, string>): SchemaCheck {
  try {
    const schema = { $schema: 'http://json-schema.org/draft-07/schema#', ...JSON.parse(text) };
    for (const [name, referenced] of references)
      schema.definitions = { ...schema.definitions, [`reference ${name}`]: { ...JSON.parse(referenced), $id: name } };
    return compileSchema(schema, { allErrors: false });
  } catch {
    return () => undefined;
  }
}
