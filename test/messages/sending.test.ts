import { gunzipSync, inflateSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { Placeholders } from '../../src/core/publishing/placeholders.js';
import { startKurrent } from '../brokers/kurrent/server.js';
import { orders } from '../brokers/nats/orders.js';
import { evt, json, ok } from '../support/cli.js';
import { NATS_SERVER } from '../support/nats.js';
import { expectRefusal } from '../support/recordings.js';
import { REDIS_SERVER, startRedis } from '../support/redis.js';

describe.skipIf(!NATS_SERVER)('on a NATS stream', () => {
  it('sends plain, compressed data with headers, and lets no header add another', async () => {
    const at = await orders();
    const publish = (...flags: string[]) => at.words('publish orders.created --data {"a":1.10}', ...flags);
    await ok(publish('--mode', 'plain', '--encode', 'gzip', '--header', 'Tenant=a=b', '--header', 'nats-msg-id=m1'));
    await expectRefusal(publish('--header', 'a=1\r\nNats-Rollup: all'), 'line break');
    await expectRefusal(publish('--header', 'a\r\nb=1'), 'a name is');
    await expectRefusal(publish('--header', 'a: b=1'), 'a name is');
    await expectRefusal(publish('--content-type', 'text/plain\r\nb: 1', '--mode', 'plain'), 'line break');
    await expectRefusal(publish('--key', 'k'), 'no key');
    expect((await evt(publish('--header', 'Nats-Expected-Last-Sequence=9'))).code).toBe(5);
    const [{ body, headers }, ...others] = await at.drain('billing');
    expect([String(gunzipSync(body)), others]).toEqual(['{"a":1.10}', []]);
    expect(headers).toMatchObject({ 'Content-Type': 'application/json', 'Content-Encoding': 'gzip', Tenant: 'a=b' });
  });
});

describe.skipIf(!REDIS_SERVER)('on Redis', () => {
  const fieldsIn = async ({ client }) => (await client.xrange('k', '-', '+')).map(([, fields]) => fields);

  it('sends the data as fields, in a named field, or beside its attributes', async () => {
    const redis = await startRedis();
    const data = '--data {"a":1.10,"b":"x","c":[1]}';
    await ok(redis.words(`publish k ${data} --mode plain --header tenant=acme`));
    await ok(`publish k ${data} --url ${redis.url}?mode=plain&field=payload`);
    await ok(redis.words('publish k --data 7 --id e1 --mode binary'));
    await expectRefusal(redis.words(`publish k ${data} --mode plain --header a=2`), 'already has the field "a"');
    expect(await fieldsIn(redis)).toEqual([
      ['a', '1.10', 'b', 'x', 'c', '[1]', 'tenant', 'acme'],
      ['payload', '{"a":1.10,"b":"x","c":[1]}'],
      'specversion 1.0 id e1 source /evt type k datacontenttype application/json data 7'.split(' '),
    ]);
  });

  it('reads back what it encoded, in every mode', async () => {
    const redis = await startRedis();
    for (const flags of ['--encode brotli', '--encode msgpack', '--mode plain --encode cbor --encode deflate'])
      await ok(redis.words(`publish k --data {"a":1} ${flags}`));
    expect((await json(redis.words('tail --no-follow'))).map(({ data }) => data)).toEqual(Array(3).fill({ a: 1 }));
  });

  it('fills in a template for each copy', async () => {
    const redis = await startRedis();
    const flags = '--data {"n":{{n}},"id":{{uuid}}} --set twice={{n}}{{n}} --header copy={{uuid}}';
    await ok(redis.words(`publish k --template --count 3 --mode plain ${flags}`));
    const entries = await fieldsIn(redis);
    expect(entries).toEqual(
      entries.map(([, , , id], at) => ['n', `${at + 1}`, 'id', id, 'twice', `${11 * (at + 1)}`, 'copy', id]),
    );
    expect(new Set(entries.map(([, , , id]) => id)).size).toBe(3);
  });
});

it('sends each mode to KurrentDB, with headers as metadata and the key as the stream', async () => {
  const { on, type, stream, group } = await startKurrent();
  const billing = await group('billing');
  for (const flags of ['--mode plain --header tenant=5', '--mode structured', '--mode plain --encode msgpack'])
    await ok(on(`publish ${type} --key ${stream} --data {"a":1.10} ${flags}`));
  billing.connect();
  await expect.poll(() => billing.handled.length).toBe(3);
  const [plain, structured] = billing.handled;
  expect([String(plain.body), plain.headers]).toEqual(['{"a":1.10}', { tenant: '5' }]);
  expect(JSON.parse(String(structured.body))).toMatchObject({ specversion: '1.0', type, data: { a: 1.1 } });
  expect((await json(on(`tail ${type} --no-follow`))).map(({ data }) => data)).toEqual(Array(3).fill({ a: 1.1 }));
});

describe("on evt's own brokers", () => {
  it('stores encoded data as a binary payload, and refuses the flags of native messages', async () => {
    await ok('publish Order.created --data {"a":1.10} --encode deflate');
    for (const flag of ['--mode=plain', '--header=a=1', '--key=k'])
      await expectRefusal(['publish', 'Order.created', flag], `Cannot use ${flag.split('=')[0]} on the embedded`);
    await expectRefusal('publish a --data 1 --encode cbor --encode msgpack'.split(' '), 'one format');
    const [event, ...others] = await json('tail --no-follow');
    expect([String(inflateSync(Buffer.from(event.data_base64, 'base64'))), others]).toEqual(['{"a":1.10}', []]);
    expect(await json('tail --no-follow --decode cbor')).toMatchObject([{ data: { a: 1.1 } }]);
  });
});

describe('placeholders', () => {
  it('keep JSON valid, inside and outside strings', () => {
    const template = String.raw`{"a":{"n":{{ n }}},"b":{{pick 'x"y'}},"c":"#{{n}} {{pick \"New York\"}}","d":{{pick 1.10}}}`;
    expect(new Placeholders(7).inJson(template)).toBe('{"a":{"n":7},"b":"x\\"y","c":"#7 New York","d":1.10}');
    expect(Date.parse(JSON.parse(new Placeholders(1).inJson('{{now}}')))).toBeGreaterThan(0);
    const picks = Array.from({ length: 200 }, (_, n) => new Placeholders(n).inText('{{pick a b}}'));
    expect([...new Set(picks)].sort()).toEqual(['a', 'b']);
  });

  it.each([
    ['"{{id}}"', 'is not a placeholder'],
    ['"{{n}"', 'no closing'],
    ['{{pick}}', 'nothing to pick'],
    ['1', 'no placeholder'],
  ])('refuses %s', (data, cause) => expectRefusal(['publish', 'a', '--template', '--data', data], cause));
});
