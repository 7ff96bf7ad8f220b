import { join } from 'node:path';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { loadCodec } from '../../src/core/codecs/load.js';
import { edited, expectDamageIsHandled, hex, itWithPython, python } from '../support/codecs.js';
import { ROOT, writeInHome } from '../support/files.js';
import { refusal } from '../support/refusal.js';

const SCHEMA = join(ROOT, 'test/fixtures/codecs/order.avsc');
const codecFor = (schema: unknown) => loadCodec(`avro:${writeInHome('a.avsc', JSON.stringify(schema))}`, {});
const ORDER = `import fastavro
from datetime import *
from decimal import *
getcontext().prec = 40
schema = json.load(open('${SCHEMA}'))
order = dict(id=-2**63, customer=None, total=Decimal('-1234567890123456789012345678.90'), rate=Decimal('-0.0150'),
    at=datetime(1969, 12, 31, 23, 59, 59, 999999, timezone.utc), local=datetime(2027, 1, 2, 3, 4, 5), day=date(2024, 2, 29),
    clock=time(1, 2, 3, 4000), status='PAID', tags={'é': ('long', 1), 'b': ('double', 2.0), 'c': ('float', 0.1), 'd': True},
    hash=b'\\xff\\x01', blobs=['AAAA', b'\\0\\0\\1'], limit=2**63 - 1, parent=None)
def bare(record):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, record)
    return out.getvalue()
`;
const ORDER_JSON =
  '{"id":-9223372036854775808,"customer":null,"total":-1234567890123456789012345678.90,"rate":-0.0150,' +
  '"at":"1969-12-31T23:59:59.999999Z","local":"2027-01-02T03:04:05","day":"2024-02-29","clock":"01:02:03.004",' +
  '"status":"PAID","tags":{"é":1,"b":2,"c":0.1,"d":true},"hash":"/wE=","blobs":["AAAA","AAAB"],' +
  '"limit":9223372036854775807,"parent":null}';

itWithPython('shows a record exactly, and an edit keeps the branches of the rest', async () => {
  const codec = await loadCodec(`avro:${SCHEMA}`, {});
  const [body, expected] = await python(`${ORDER}give(bare(order))
order.update(id=2**53 + 1, customer='Zoë', total=Decimal('1.28'), rate=Decimal('-1'), day=date(1, 1, 1), clock=time(23, 0),
    at=datetime(2027, 1, 1, 11, tzinfo=timezone.utc), local=datetime(1900, 1, 1), blobs=[b'\\0\\0\\1'])
order['tags'].update(b=('double', 3.0), c=('double', 0.123456789012), d=('int', 4), e=('long', 2**40))
give(bare(order))`);
  expect(String(codec.decode(body))).toBe(ORDER_JSON);
  const edit = await edited(codec, body, {
    ...{
      id: '9007199254740993',
      customer: '"Zoë"',
      total: '1.28',
      rate: '-1',
      day: '"0001-01-01"',
      clock: '"23:00:00"',
    },
    ...{ at: '"2027-01-01T12:00:00+01:00"', local: '"1900-01-01T00:00:00"', blobs: '["AAAB"]' },
    ...{ 'tags.b': '3', 'tags.c': '0.123456789012', 'tags.d': '4', 'tags.e': '1099511627776' },
  });
  expect(edit).toEqual(expected);
  expect(() => codec.decode(Buffer.concat([body, hex('00')]))).toThrow('1 byte follows its end');
  expectDamageIsHandled(codec, body);
});

itWithPython('reads the single-object encoding, and keeps its header', async () => {
  const codec = await loadCodec(`avro:${SCHEMA}`, {});
  const [body, expected] = await python(`${ORDER}from fastavro.schema import *
header = b'\\xc3\\x01' + bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), 'CRC-64-AVRO'))
give(header + bare(order))
give(header + bare({**order, 'id': 1}))`);
  expect(await edited(codec, body, { id: '1' })).toEqual(expected);
  const other = await codecFor('string');
  expect(() => other.decode(body)).toThrow('its fingerprint is not that of');
});

itWithPython.each(['null', 'deflate', 'snappy', 'zstandard'])(
  'reads and edits a container with the codec %s',
  async (name) => {
    const codec = await loadCodec('avro', {});
    const [none, one, three] = await python(`${ORDER}
for count in 0, 1, 3:
    out = io.BytesIO()
    fastavro.writer(out, schema, [order] * count, codec='${name}', sync_interval=100, metadata={'by': 'shop'}, sync_marker=b'0123456789abcdef')
    give(out.getvalue())`);
    expect([none, one, three].map((body) => String(codec.decode(body)))).toEqual([
      '[]',
      ORDER_JSON,
      `[${Array(3).fill(ORDER_JSON)}]`,
    ]);
    const edits = [await edited(codec, one, { id: '7' }), await edited(codec, three, { '[2].id': '7' })];
    const read = await python(
      `import fastavro
for body in given:
    reader = fastavro.reader(io.BytesIO(body))
    give(f"{reader.codec} {reader.metadata['by']} {[order['id'] == 7 for order in reader]}")`,
      ...edits,
    );
    expect(read.map(String)).toEqual([`${name} shop [True]`, `${name} shop [False, False, True]`]);
    expectDamageIsHandled(codec, three);
  },
);

it('fills in defaults for a new message, and refuses what does not fit, by its path', async () => {
  const codec = await loadCodec(`avro:${SCHEMA}`, {});
  const least = ORDER_JSON.replace('"customer":null,', '').replace(/,"hash".*/, '}');
  const body = await codec.encode(Buffer.from(least));
  expect(String(codec.decode(body))).toBe(ORDER_JSON.replace('"AAAA","AAAB"', ''));
  const refused = {
    custmer: ['1', 'data.custmer is not a field of shop.Order'],
    customer: ['1', 'data.customer must be text'],
    total: ['0.001', 'data.total must be a number with at most 28 digits before the point and 2 after it'],
    at: ['"2027-01-01T00:00:00.000000001Z"', 'data.at must be in whole microseconds'],
    hash: ['"AAAA"', 'data.hash must be 2 bytes long'],
    'tags.d': ['"x"', 'data.tags.d fits no branch'],
    parent: ['{}', 'data.parent lacks the field id'],
  };
  for (const [path, [value, message]] of Object.entries(refused))
    await expect(edited(codec, body, { [path]: value })).rejects.toThrow(message);
});

it.each([
  ['string', 'feffffffffffffff7f', 'ends too early'],
  ['bytes', '01', 'ends too early'],
  ['string', '02ff', 'not UTF-8'],
  ['boolean', '02', 'neither true nor false'],
  ['int', 'ffffffff7f', 'more than 32 bits'],
  ['long', 'ffffffffffffffffff02', 'more than 64 bits'],
  [{ type: 'map', values: 'null' }, 'feffffffffffffff7f', 'ends too early'],
  [{ type: 'array', items: 'int' }, 'feffffffffffffff7f', 'ends too early'],
  [{ type: 'array', items: 'null' }, 'feffffffffffffff7f', 'more than 2 million values'],
  [{ type: 'record', name: 'R', fields: [{ name: 'r', type: ['null', 'R'] }] }, '02'.repeat(9999), 'nested more than'],
])('refuses a body that does not fit the schema %j', async (schema, bytes, reason) => {
  const codec = await codecFor(schema);
  expect(() => codec.decode(hex(bytes))).toThrow(reason);
});

it('gives back every long', async () => {
  const codec = await codecFor({ type: 'array', items: 'long' });
  const long = fc.tuple(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.nat(63)).map(([n, shift]) => n >> BigInt(shift));
  const check = (longs: bigint[]) => {
    expect(String(codec.decode(codec.encode(Buffer.from(`[${longs}]`)) as Buffer))).toBe(`[${longs}]`);
  };
  fc.assert(fc.property(fc.array(long, { maxLength: 400, size: 'max' }), check));
});

it('keeps a map key named __proto__', async () => {
  const codec = await codecFor({ type: 'map', values: 'int' });
  const body = await codec.encode(Buffer.from('{"__proto__":1,"a":2}'));
  expect(String(codec.decode(await edited(codec, body, { a: '3' })))).toBe('{"__proto__":1,"a":3}');
});

it('refuses a schema that doubles empty records without end', async () => {
  let schema: object = { type: 'record', name: 'R0', fields: [] };
  for (let n = 1; n < 50; n++)
    schema = {
      type: 'record',
      name: `R${n}`,
      fields: [
        { name: 'a', type: schema },
        { name: 'b', type: `R${n - 1}` },
      ],
    };
  const codec = await codecFor(schema);
  expect(() => codec.decode(hex(''))).toThrow('more than 2 million values');
});

it('says what is wrong with a schema, or that one is needed', async () => {
  await expect(codecFor({ type: 'array', items: 'Absent' })).rejects.toThrow('undefined type name: Absent');
  const codec = await loadCodec('avro', {});
  expect(() => codec.decode(hex('02'))).toThrow('avro:FILE');
  expect(() => codec.encode(Buffer.from('1'))).toThrow(refusal('needs a schema', 'avro:order.avsc'));
});
