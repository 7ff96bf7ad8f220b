import { expect, it } from 'vitest';
import { loadCodec } from '../../src/core/codecs/load.js';
import { edited, expectDamageIsHandled, hex, itWithPython, python } from '../support/codecs.js';
import { inHome, writeInHome } from '../support/files.js';
import { PYTHON_PROTO, writeOlderProto } from '../support/protobuf.js';
import { refusal } from '../support/refusal.js';

const load = (message: string) => loadCodec(`proto:${writeOlderProto()}#${message}`, {});
const ORDER = `${PYTHON_PROTO}
order = Order(order_id=2**64 - 1, customer='Zoë "Z"\\n', status=1, voucher=0, newer_channel='web',
    total=Money(currency_code='CHF', amount=-2**63, newer_note='t'), notes={-2**53 - 1: 'n'},
    lines=[Order.Line(sku=sku, count=n, newer_shelf=n + 10) for n, sku in enumerate('abc')],
    fees={'post': Money(amount=5, newer_note='f')}, limit={'value': 0}, mask={'paths': ['order_id']},
    placed_at={'seconds': 1800000000, 'nanos': 123456789}, wait={'seconds': -1, 'nanos': -500000000})
order.extra.update({'a': [1.5, None, True, {'b': 'c'}]})
order.detail.Pack(Money(currency_code='EUR', newer_note='d'))
`;
const ORDER_JSON = [
  '{"order_id":18446744073709551615,"customer":"Zoë \\"Z\\"\\n","status":"PAID"',
  '"total":{"currency_code":"CHF","amount":-9223372036854775808}',
  '"lines":[{"sku":"a","count":0},{"sku":"b","count":1},{"sku":"c","count":2}]',
  '"fees":{"post":{"currency_code":"","amount":5}},"notes":{"-9007199254740993":"n"},"voucher":0',
  '"placed_at":"2027-01-15T08:00:00.123456789Z","wait":"-1.500s","extra":{"a":[1.5,null,true,{"b":"c"}]}',
  '"detail":{"@type":"type.googleapis.com/common.Money","currency_code":"EUR","amount":0}',
  '"limit":0,"mask":["order_id"]}',
].join(',');

itWithPython('shows a message exactly, from text and from descriptor sets', async () => {
  const codec = await load('shop.Order');
  const [body] = await python(`${ORDER}give(order.SerializeToString())
protoc('-Iolder', '-oall.pb', '--include_imports', 'shop/order.proto')
protoc('-Iolder', '-oown.pb', 'common/money.proto', 'shop/order.proto')
protoc('-Iolder', '-opart.pb', 'shop/order.proto')`);
  const sets = await Promise.all(['all', 'own'].map((name) => loadCodec(`proto:${inHome(name)}.pb#Order`, {})));
  for (const each of [codec, ...sets]) {
    expect(String(each.decode(body))).toBe(ORDER_JSON);
    expect(String(each.decode(await each.encode(Buffer.from(ORDER_JSON))))).toBe(ORDER_JSON);
  }
  await expect(loadCodec(`proto:${inHome('part.pb')}`, {})).rejects.toEqual(
    refusal('common/money.proto', '--include_imports'),
  );
  expectDamageIsHandled(codec, body);
});

itWithPython('keeps unknown fields at every depth, with the element that had them', async () => {
  const codec = await load('shop.Order');
  const [body] = await python(`${ORDER}give(order.SerializeToString())`);
  await python(`${ORDER}assert Order.FromString(given[0]) == order`, await edited(codec, body, {}));
  const edit = await edited(codec, body, {
    'total.amount': '9007199254740993',
    lines: '[{"sku":"c","count":2},{"sku":"b","count":7}]',
    'fees.post.amount': '0',
    'detail.amount': '3',
    'extra.a[1]': '"x"',
    placed_at: '"1969-12-31T23:59:59.5-01:00"',
    wait: '"2s"',
    voucher: 'null',
    card: '""',
  });
  await python(
    `${ORDER}
order.total.amount = 2**53 + 1
del order.lines[0]
order.lines.reverse()
order.lines[1].count = 7
order.fees['post'].amount = 0
order.detail.Pack(Money(currency_code='EUR', amount=3, newer_note='d'))
order.extra['a'][1] = 'x'
order.placed_at.FromMilliseconds(3599500)
order.wait.FromSeconds(2)
order.card = ''
assert Order.FromString(given[0]) == order, Order.FromString(given[0])`,
    edit,
  );
});

itWithPython('reads and writes every kind of number as Python does', async () => {
  const codec = await load('Numbers');
  const [body] =
    await python(`${PYTHON_PROTO}give(Numbers(a=-1, b=-2**31, c=-2**63, d=2**32 - 1, e=-5, f=2**64 - 1, g=-2**63,
    h=0.1, i=[float('nan'), float('-inf'), -0.0, 1e300], j=True, k=b'\\xff\\0', l=[2**53 - 1, 2**53 + 1, -1], m=2**32 - 1).SerializeToString())`);
  const json =
    '{"a":-1,"b":-2147483648,"c":-9223372036854775808,"d":4294967295,"e":-5,"f":18446744073709551615,"g":-9223372036854775808,' +
    '"h":0.1,"i":["NaN","-Infinity",-0.0,1e+300],"j":true,"k":"/wA=","l":[9007199254740991,9007199254740993,-1],"m":4294967295}';
  expect(String(codec.decode(body))).toBe(json);
  expect(codec.encode(Buffer.from(json))).toEqual(body);
  expectDamageIsHandled(codec, body);
});

it('shows defaults, and follows the rules for fields that repeat or are out of order', async () => {
  const codec = await load('Order');
  expect(String(codec.decode(hex('')))).toBe(
    '{"order_id":0,"customer":"","status":"NEW","lines":[],"fees":{},"notes":{}}',
  );
  const body = hex('4801 22021005 0801 420178 0802 22030a0145 3a050801120161 3a050801120162 1807');
  expect(JSON.parse(String(codec.decode(body)))).toEqual({
    ...{ order_id: 2, customer: '', status: 7, total: { currency_code: 'E', amount: 5 } },
    ...{ lines: [], fees: {}, notes: { 1: 'b' }, card: 'x' },
  });
});

it('reads proto2 groups, extensions and required fields', async () => {
  const text = `syntax = "proto2"; message Old { required int32 id = 1; optional group Part = 2 { optional int32 n = 3; }
    repeated int32 list = 4; optional int32 unset = 5; extensions 100 to 200; } extend Old { optional int32 more = 100; }`;
  const codec = await loadCodec(`proto:${writeInHome('old.proto', text)}`, {});
  const body = hex('0800 13 1801 4807 14 2001 2002 a00609');
  expect(String(codec.decode(body))).toBe('{"id":0,"part":{"n":1},"list":[1,2],"[more]":9}');
  expect(await edited(codec, body, { 'part.n': '2', 'list[1]': '3' })).toEqual(
    hex('0800 13 1802 4807 14 2001 2003 a00609'),
  );
  expect(() => codec.decode(hex('2001'))).toThrow("missing required 'id'");
});

it('keeps the values that the library would hide or misread', async () => {
  const text = `syntax = "proto2"; enum Kind { A = 0; }
    message Old { optional Kind kind = 1; map<fixed64, bool> seen = 2; map<string, int32> counts = 3; optional string note = 4; }`;
  const codec = await loadCodec(`proto:${writeInHome('old.proto', text)}`, {});
  const rest = '120b 093131313131313131 1001 1a0d 0a095f5f70726f746f5f5f 1001 2204efbbbf61';
  expect(String(codec.decode(hex(`0807 ${rest}`)))).toBe(
    '{"kind":7,"seen":{"3544668469065756977":true},"counts":{"__proto__":1},"note":"\ufeffa"}',
  );
  expect(await edited(codec, hex(`0807 ${rest}`), { kind: '"A"' })).toEqual(hex(`0800 ${rest}`));
  expect(() => codec.decode(hex('2201ff'))).toThrow('not UTF-8');
});

it('refuses a body of millions of tiny values', async () => {
  const [order, numbers] = [await load('Order'), await load('Numbers')];
  expect(() => order.decode(Buffer.alloc(6e7, hex('2a00')))).toThrow('more than 2 million values');
  expect(() => numbers.decode(Buffer.concat([hex('62 80808010'), Buffer.alloc(2 ** 25)]))).toThrow('2 million values');
});

it.each([
  ['0a0161', 'its field 1 does not have the wire type of shop.Order.order_id'],
  ['1201ff', 'not UTF-8'],
  ['f80101', 'none of its fields is a field of shop.Order'],
  ['12ffffffff07', 'ends too early'],
  [Buffer.from('{"order_id":1}').toString('hex'), 'ends too early'],
])('refuses the bytes %s', async (bytes, reason) => {
  const codec = await load('Order');
  expect(() => codec.decode(hex(bytes))).toThrow(reason);
});

it.each([
  ['{"total":{"amuont":1}}', 'data.total.amuont is not a field of common.Money'],
  ['{"lines":[{"count":"2"}]}', 'data.lines[0].count must be a whole number, but is "2"'],
  ['{"order_id":-1}', 'data.order_id must be from 0 to 18446744073709551615'],
  ['{"order_id":1.5}', 'data.order_id must be a whole number'],
  ['{"status":"PAYED"}', 'not a value of shop.Status'],
  ['{"card":"a","voucher":1}', 'has both card and voucher'],
  ['{"placed_at":"2027-02-30T00:00:00Z"}', 'data.placed_at must be a time'],
  ['{"notes":{"x":"y"}}', 'data.notes.x must be a whole number'],
  ['[]', 'data must be an object'],
])('refuses to encode %s', async (json, message) => {
  const codec = await load('Order');
  expect(() => codec.encode(Buffer.from(json))).toThrow(message);
});

it('names a missing file, import, type or message', async () => {
  const loading = (name: string, text: string) => loadCodec(`proto:${writeInHome(name, text)}`, {});
  await expect(loadCodec(`proto:${inHome('absent.proto')}`, {})).rejects.toThrow('absent.proto: no such file');
  await expect(loading('a.proto', 'import "x/y.proto";')).rejects.toEqual(
    refusal('Cannot find x/y.proto', 'folder above'),
  );
  await expect(loading('b.proto', 'syntax = "proto3"; message B { Absent a = 1; }')).rejects.toThrow('Absent');
  await expect(loading('c.proto', 'message {')).rejects.toThrow('c.proto is not a valid protobuf schema');
  await expect(load('shop.Ordr')).rejects.toEqual(refusal('no message "shop.Ordr"', 'Did you mean shop.Order?'));
  await expect(loadCodec(`proto:${writeOlderProto()}`, {})).rejects.toEqual(
    refusal('shop.Order, shop.Numbers', '#shop.Order'),
  );
});
