import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished, vi } from 'vitest';
import type { Codec } from '../../src/core/codecs/codec.js';
import { loadCodec } from '../../src/core/codecs/load.js';
import { edited, hex, itWithPython, python } from '../support/codecs.js';
import { ROOT } from '../support/files.js';
import { PYTHON_PROTO } from '../support/protobuf.js';
import { refusal } from '../support/refusal.js';
import { type MockSchema, startRegistry } from '../support/schema-registry.js';

const fixture = (name: string) => readFileSync(join(ROOT, 'test/fixtures/codecs', name), 'utf8');
const reference = (name: string, subject = name) => [{ name, subject, version: 1 }];
const MONEY = '{"type":"record","name":"shop.Money","fields":[{"name":"cents","type":"long"}]}';
const PAYMENT = '{"type":"record","name":"Payment","namespace":"shop","fields":[{"name":"total","type":"Money"}]}';
const SCHEMAS: MockSchema[] = [
  { id: 1, subject: 'money', schema: MONEY, guid: '00000000-0000-0000-0000-0000000000ff' },
  { id: 2, subject: 'avro-value', schema: PAYMENT, references: reference('shop.Money', 'money') },
  { id: 3, subject: 'common/money.proto', schemaType: 'PROTOBUF', schema: fixture('common/money.proto') },
  {
    id: 4,
    subject: 'proto-value',
    schemaType: 'PROTOBUF',
    schema: fixture('shop/order.proto'),
    references: reference('common/money.proto'),
  },
  { id: 5, subject: 'count', schemaType: 'JSON', schema: '{"type":"integer"}' },
  {
    id: 6,
    subject: 'json-value',
    schemaType: 'JSON',
    schema: '{"title":"A","properties":{"n":{"$ref":"count.json"}}}',
    references: reference('count.json', 'count'),
  },
  {
    id: 7,
    subject: 'built-in',
    schemaType: 'PROTOBUF',
    schema: `syntax = "proto3"; import "confluent/meta.proto"; import "google/type/date.proto";
    message A { google.type.Date day = 1 [(confluent.field_meta) = { tags: ["PII"] }]; repeated TagsEntry tags = 2;
      message TagsEntry { option map_entry = true; optional string key = 1; optional int32 value = 2; } }`,
  },
];
const CENTS = hex('00 00000001 02');
const decoded = async (codec: Codec, body: Buffer) => String(await codec.decode(body));

itWithPython("reads what Confluent's serializers write, and its deserializers read the edits", async () => {
  const { url } = await startRegistry(SCHEMAS);
  const codec = await loadCodec('registry', { registry: url });
  const setup = `${PYTHON_PROTO}
from confluent_kafka.serialization import SerializationContext
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import *
from confluent_kafka.schema_registry.json_schema import *
from confluent_kafka.schema_registry.protobuf import *
client = SchemaRegistryClient({'url': '${url}'})
on = lambda topic: SerializationContext(topic, 'value')
`;
  const bodies = await python(`${setup}
give(AvroSerializer(client, client.get_schema(2))({'total': {'cents': 2**62 + 1}}, on('avro')))
give(JSONSerializer(client.get_schema(6), client)({'n': 2**62 + 1}, on('json')))
for message in Order(total=Money(amount=5)), Order.Line(sku='a'), Numbers(a=1):
    give(ProtobufSerializer(type(message), client)(message, on('proto')))`);
  expect(await Promise.all(bodies.map((body) => decoded(codec, body)))).toEqual([
    '{"total":{"cents":4611686018427387905}}',
    '{"n":4611686018427387905}',
    expect.stringContaining('"total":{"currency_code":"","amount":5,'),
    '{"sku":"a","count":0,"newer_shelf":0}',
    expect.stringContaining('{"a":1,"b":0,'),
  ]);
  expect(bodies.map((body) => codec.nameFor?.(body))).toEqual(['avro', 'json', 'protobuf', 'protobuf', 'protobuf']);

  const paths = ['total.cents', 'n', 'total.amount', 'count', 'a'];
  const edits = await Promise.all(bodies.map((body, index) => edited(codec, body, { [paths[index]]: '7' })));
  expect(edits.map((edit) => edit.subarray(0, 6).toString('hex')).slice(2)).toEqual([
    '000000000400',
    '000000000404',
    '000000000402',
  ]);
  const read = await python(
    `${setup}give(str(AvroDeserializer(client)(given[0], on('avro'))))
give(str(JSONDeserializer(None, schema_registry_client=client)(given[1], on('json'))))
give(str([ProtobufDeserializer(type(expected))(body, on('proto')) == expected
    for body, expected in zip(given[2:], [Order(total=Money(amount=7)), Order.Line(sku='a', count=7), Numbers(a=7)])]))`,
    ...edits,
  );
  expect(read.map(String)).toEqual(["{'total': {'cents': 7}}", "{'n': 7}", '[True, True, True]']);
});

it('asks once for a schema, and then decodes without waiting', async () => {
  const registry = await startRegistry(SCHEMAS, 'key:se/cret');
  const codec = await loadCodec('registry', { registry: registry.url.replace('//', '//key:se%2Fcret@') });
  expect(new Set(await Promise.all(Array.from({ length: 50 }, () => decoded(codec, CENTS))))).toEqual(
    new Set(['{"cents":1}']),
  );
  expect(codec.decode(CENTS)).toBeInstanceOf(Buffer);
  expect(registry.requests).toEqual(['/schemas/ids/1']);
});

it("reads a schema's GUID, the registry's built-in imports, and an expanded map", async () => {
  const codec = await loadCodec('registry', { registry: (await startRegistry(SCHEMAS)).url });
  expect(await decoded(codec, hex(`01 ${'00'.repeat(15)}ff 02`))).toBe('{"cents":1}');
  expect(await decoded(codec, hex('00 00000007 00 0a021001 12030a0161'))).toBe(
    '{"day":{"year":0,"month":1,"day":0},"tags":{"a":0}}',
  );
  await expect(decoded(codec, hex('00 00000007 0204'))).rejects.toThrow('it names a message that schema 7 lacks');
  await expect(decoded(codec, Buffer.from('{"a":1}'))).rejects.toThrow('does not start with the id of a schema');
});

it("encodes a new message with its subject's latest schema, and refuses one that does not fit", async () => {
  const { url } = await startRegistry(SCHEMAS);
  const encode = async (spec: string, json: string) =>
    (await loadCodec(spec, { registry: url })).encode(Buffer.from(json));
  expect(await encode('registry:money', '{"cents":1}')).toEqual(CENTS);
  expect(await encode('registry:common/money.proto', '{"amount":1}')).toEqual(hex('00 00000003 00 1001'));
  await expect(encode('registry:json-value', '{"n":"1"}')).rejects.toThrow(
    'data.n must be integer, according to schema 6',
  );
  await expect(encode('registry:absent', '{}')).rejects.toThrow('has no subject absent');
  await expect(encode('registry', '{}')).rejects.toEqual(refusal('needs a subject', 'registry:orders-value'));
});

it('repeats a failure without asking, and asks again after some seconds', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  const registry = await startRegistry(SCHEMAS);
  const codec = await loadCodec('registry', { registry: registry.url });
  for (let round = 0; round < 2; round++)
    await expect(decoded(codec, hex('00 00000063'))).rejects.toThrow('has no schema 99');
  registry.status = 500;
  for (const body of [CENTS, CENTS, hex('00 00000002 02')])
    await expect(decoded(codec, body)).rejects.toThrow('status 500');
  expect(registry.requests).toEqual(['/schemas/ids/99', '/schemas/ids/1']);
  registry.status = 200;
  vi.advanceTimersByTime(10_000);
  expect(await decoded(codec, CENTS)).toBe('{"cents":1}');
});

it('gives the cause of a failure, and never the credentials', async () => {
  const registry = await startRegistry(SCHEMAS, 'key:right');
  const failure = (userInfo: string) =>
    loadCodec('registry', { registry: registry.url.replace('//', `//${userInfo}`) })
      .then((codec) => codec.decode(CENTS))
      .catch((error) => error.message);
  const at = `the schema registry at ${registry.url}`;
  expect(await failure('key:wrong@')).toBe(`${at} refused the credentials`);
  expect(await failure('')).toContain('needs credentials');
  expect(await failure('key:1/secret@')).toBe('The address of the schema registry is not an http:// or https:// URL');
  registry.status = 'silent';
  expect(await failure('key:right@')).toBe(`${at} cannot be reached: it gave no answer in 3 seconds`);
  await registry.stop();
  expect(await failure('key:right@')).toMatch(`${at} cannot be reached: `);
  await expect(loadCodec('registry', {})).rejects.toEqual(refusal('needs the address', '--registry'));
});
