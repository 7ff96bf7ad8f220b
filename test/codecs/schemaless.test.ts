import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { loadCodec } from '../../src/core/codecs/load.js';
import { edited, expectDamageIsHandled, hex, itWithPython, python } from '../support/codecs.js';

const COMMON = `value = {'id': 2**64 - 1, 'low': -2**63, 'price': 2.0, 'nan': float('nan'), 'raw': b'\\xff', 'text': 'Zoë\\n' * 90,
    'keys': {2: 'a', 1: 'b'}, 'mixed': {1: 1.0, '1': 1, b'k': None, '__proto__': True}, 'list': [1.0, b'a', -200, 70000]}
`;
const COMMON_JSON =
  `{"id":18446744073709551615,"low":-9223372036854775808,"price":2.0,"nan":"NaN","raw":{"$base64":"/w=="},"text":"${'Zoë\\n'.repeat(90)}",` +
  '"keys":{"2":"a","1":"b"},"mixed":{"1":1.0,"1":1,"{\\"$base64\\":\\"aw==\\"}":null,"__proto__":true},"list":[1.0,{"$base64":"YQ=="},-200,70000]';
const COMMON_EDIT = {
  ...{ low: '9007199254740993', price: '3', raw: '{"$base64":"AA=="}', "keys['7']": '"c"', 'mixed.more': '[1,1.5]' },
  list: '[-200,{"$base64":"YQ=="},1.0]',
};
const PYTHON_EDIT = `value.update(low=2**53 + 1, price=3.0, raw=b'\\0', list=[-200, b'a', 1.0])
value['keys'][7] = 'c'
value['mixed']['more'] = [1, 1.5]
`;

itWithPython('shows MessagePack exactly, and an edit keeps every type', async () => {
  const codec = await loadCodec('msgpack', {});
  const [body, expected, single] = await python(`from msgpack import *
${COMMON}value.update(at=Timestamp(1800000000, 123456789), old=Timestamp(-1, 0), whole=Timestamp(1, 0), ext=ExtType(5, b'abc'))
give(packb(value))
${PYTHON_EDIT}value.update(at=Timestamp(1, 500000000), ext=ExtType(6, b'abc'))
give(packb(value))
give(packb([0.1, 0.2], use_single_float=True))`);
  expect(String(codec.decode(body))).toBe(
    `${COMMON_JSON},"at":"2027-01-15T08:00:00.123456789Z","old":"1969-12-31T23:59:59Z","whole":"1970-01-01T00:00:01Z","ext":{"$ext":5,"$base64":"YWJj"}}`,
  );
  expect(await edited(codec, body, { ...COMMON_EDIT, at: '"1970-01-01T00:00:01.5Z"', "ext['$ext']": '6' })).toEqual(
    expected,
  );
  expect(await codec.encode(Buffer.from('[0.5,0.123456789012]'), single)).toEqual(
    hex('92 ca3f000000 cb3fbf9add37469512'),
  );
  await expect(edited(codec, body, { at: '"soon"' })).rejects.toThrow('data.at must be a time');
  await expect(edited(codec, body, { id: '18446744073709551616' })).rejects.toThrow('data.id must be from 0 to');
  expectDamageIsHandled(codec, body);
});

itWithPython('shows CBOR exactly, and an edit keeps every type', async () => {
  const codec = await loadCodec('cbor', {});
  const value = `from cbor2 import *
from datetime import *
from decimal import Decimal
from uuid import UUID
${COMMON}value.update(at=datetime(2027, 1, 2, 3, 4, 5, 678901, timezone.utc), total=Decimal('-0.10'), big=-2**70, uuid=UUID(int=1),
    tag=CBORTag(4000, {'a': 1.0, 'b': 1}), gone=undefined)
`;
  const bodies = await python(`${value}give(dumps(value))
give(b'\\xd9\\xd9\\xf7' + dumps(value, datetime_as_timestamp=True, indefinite_containers=True))`);
  const edits = [];
  for (const body of bodies) {
    expect(String(codec.decode(body))).toBe(
      `${COMMON_JSON},"at":"2027-01-02T03:04:05.678901Z","total":-0.10,"big":-1180591620717411303424,"uuid":"00000000-0000-0000-0000-000000000001",` +
        '"tag":{"$tag":4000,"$value":{"a":1.0,"b":1}},"gone":null}',
    );
    const own = { at: '"2027-01-01T00:00:00.25Z"', total: '12.500', big: String(2n ** 68n), "tag['$value'].b": '2' };
    edits.push(await edited(codec, body, { ...COMMON_EDIT, ...own, uuid: '"00000000-0000-0000-0000-000000000002"' }));
    expectDamageIsHandled(codec, body);
  }
  expect(edits[1].subarray(0, 3)).toEqual(hex('d9d9f7'));
  const [expected, ...read] = await python(
    `${value}${PYTHON_EDIT}value.update(at=datetime(2027, 1, 1, 0, 0, 0, 250000, timezone.utc), total=Decimal('12.500'), big=2**68,
    uuid=UUID(int=2), tag=CBORTag(4000, {'a': 1.0, 'b': 2}))
for body in [dumps(value), *given]: give(repr(loads(body.removeprefix(b'\\xd9\\xd9\\xf7'))))`,
    ...edits,
  );
  expect(read.map(String)).toEqual([String(expected), String(expected)]);
});

it.each([
  ['fa3dcccccd', '0.1'],
  ['83f93c00f97c00f98000', '[1.0,"Infinity",-0.0]'],
  ['3bffffffffffffffff', '-18446744073709551616'],
  ['c1fb41d452d9ec200000', '"2013-03-21T20:04:00.500Z"'],
  ['c16161', '{"$tag":1,"$value":"a"}'],
])('reads the CBOR %s', async (bytes, json) =>
  expect(String((await loadCodec('cbor', {})).decode(hex(bytes)))).toBe(json),
);

it('keeps each CBOR float as wide as it was, when short and long ones are mixed', async () => {
  const codec = await loadCodec('cbor', {});
  const floats = 'fa3dcccccd fb4000000000000000 f93c00';
  expect(await edited(codec, hex(`84 fa3dcccccd ${floats}`), { '[0]': '0.2' })).toEqual(hex(`84 fa3e4ccccd ${floats}`));
});

describe.each([
  [
    'msgpack',
    {
      'ends too early': 'ddffffffff',
      'nested more than': '91'.repeat(9999),
      'follow its end': '0101',
      'UTF-8': 'a1ff',
      repeat: '82 0101 0102',
    },
  ],
  [
    'cbor',
    {
      'ends too early': '9affffffff',
      'nested more than': 'c1'.repeat(9999),
      'follow its end': '0101',
      'UTF-8': '61ff',
      repeat: 'a2 0101 0102',
      'in chunks': '7f657374726561646d696e67ff',
    },
  ],
])('%s', (spec, refused) => {
  it('gives back any JSON', async () => {
    const codec = await loadCodec(spec, {});
    const check = (value: unknown) => {
      const json = JSON.stringify(value).replace(/\b\d{19,}\b/g, '1');
      expect(JSON.parse(String(codec.decode(codec.encode(Buffer.from(json)) as Buffer)))).toEqual(JSON.parse(json));
    };
    fc.assert(fc.property(fc.jsonValue({ stringUnit: 'grapheme' }), check));
    check([Array(16).fill(1), Array(70_000).fill(null)]);
  });

  it('keeps a byte order mark at the start of text', async () => {
    const codec = await loadCodec(spec, {});
    const json = JSON.stringify(['\ufeff', `\ufeff${'é'.repeat(300)}`]);
    expect(String(codec.decode(await codec.encode(Buffer.from(json))))).toBe(json);
  });

  it('refuses a body of millions of tiny values', async () => {
    const codec = await loadCodec(spec, {});
    const [head, item] = spec === 'cbor' ? ['9a', '80'] : ['dd', '90'];
    const body = Buffer.concat([hex(`${head}02000000`), Buffer.alloc(2 ** 25, hex(item))]);
    expect(() => codec.decode(body)).toThrow('more than 2 million values');
  });

  it.each(Object.entries(refused))('refuses a body with the reason "%s"', async (reason, bytes) => {
    const codec = await loadCodec(spec, {});
    expect(() => codec.decode(hex(bytes))).toThrow(reason);
  });
});
