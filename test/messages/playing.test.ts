import { connect } from 'node:net';
import { gunzipSync } from 'node:zlib';
import { describe, expect, it, onTestFinished } from 'vitest';
import { connect as connectKurrent } from '../../src/brokers/kurrent/connection.js';
import { appendEvents } from '../../src/brokers/kurrent/grpc-calls.js';
import { withChanges } from '../../src/core/json/changes.js';
import { paced } from '../../src/core/publishing/pace.js';
import { startKurrent } from '../brokers/kurrent/server.js';
import { orders } from '../brokers/nats/orders.js';
import { testSignal } from '../support/broker.js';
import { json, ok } from '../support/cli.js';
import { NATS_SERVER } from '../support/nats.js';
import { expectRefusal, GZIPPED_ORDER, ORDER, rabbitLine, saved } from '../support/recordings.js';
import { REDIS_SERVER, startRedis } from '../support/redis.js';

const RECORD = 'tail --no-follow -o message';

describe.skipIf(!NATS_SERVER)('a recording of a NATS stream', () => {
  it('is played with its header spacing, and is not dropped as a duplicate', async () => {
    const at = await orders();
    const kept = 'a:1\r\nB:   two \r\na: 3\r\n';
    const head = `NATS/1.0\r\nNats-Msg-Id: m1\r\nNats-Expected-Last-Sequence: 0\r\n${kept}\r\n`;
    const socket = connect(at.server.port, '127.0.0.1').resume();
    onTestFinished(() => void socket.destroy());
    socket.write(`CONNECT {"headers":true}\r\nHPUB orders.x ${head.length} ${head.length + 2}\r\n${head}hi\r\n`);
    await expect.poll(async () => (await at.manager.streams.info('ORDERS')).state.messages).toBe(1);
    const { stderr } = await ok(at.words('publish --file', saved(...(await ok(at.words(RECORD))).lines)));
    expect(stderr).toContain('header Nats-Msg-Id');
    const { message } = (await at.connection.request('$JS.API.STREAM.MSG.GET.ORDERS', '{"seq":2}')).json<never>();
    expect([message.subject, atob(message.hdrs), atob(message.data)]).toEqual([
      'orders.x',
      `NATS/1.0\r\n${kept}\r\n`,
      'hi',
    ]);
  });

  it('takes a change to the event or to the message, and keeps the bytes of what is not changed', async () => {
    const at = await orders();
    await at.send(GZIPPED_ORDER, { tenant: 'acme' });
    const [line] = (await ok(at.words(RECORD))).lines;
    await at.drain('billing');
    // Parsing rounds the large number and respells 1.10, as jq does.
    const changed = (change: (record) => void) => {
      const record = JSON.parse(line);
      change(record);
      return record;
    };
    const lines = [
      changed(() => undefined),
      changed(({ event }) => Object.assign(event.data, { currency: 'EUR' })),
      line.replace(/"body":\{.*?\}/, '"body":"by hand"'),
    ];
    await ok(at.words('publish --file', saved(...lines)));
    await ok(at.words('publish --set data.total=2 --header tenant=other --file', saved(line)));
    const both = changed((record) => Object.assign(record.message, { body: '1' }) && delete record.event.data);
    await expectRefusal(at.words('publish --file', saved(line, both)), /event 2: .*disagree/);
    await expectRefusal(at.words('publish --set subject=s --file', saved(line)), 'no place for a changed subject');
    await expectRefusal(
      at.words('publish --file', saved(line, line.replace('"route":"orders', '"route":"x'))),
      'subject',
    );
    const [same, edited, byHand, set, ...others] = await at.drain('billing');
    expect([same.body, same.headers, String(byHand.body), others]).toEqual([
      GZIPPED_ORDER,
      { tenant: 'acme' },
      'by hand',
      [],
    ]);
    expect(String(gunzipSync(edited.body))).toBe('{"total":1.10,"big":9007199254740993,"currency":"EUR"}');
    expect([String(gunzipSync(set.body)), set.headers]).toEqual([
      '{"total":2,"big":9007199254740993}',
      { tenant: 'other' },
    ]);
  });

  it('carries over what fits from RabbitMQ, and says once what did not', async () => {
    const at = await orders();
    const { stderr } = await ok(at.words('publish --file', saved(rabbitLine('orders.a'), rabbitLine('orders.b'))));
    expect(stderr.split('ORDERS: ').slice(1).join()).toBe(
      'header x-death, the type of header tries, header two words, property appId\n',
    );
    const headers = { 'Content-Type': 'application/json', 'Content-Encoding': 'gzip', tenant: 'acme', tries: '3' };
    expect(await at.drain('billing')).toEqual(Array(2).fill({ body: GZIPPED_ORDER, headers }));
  });

  it.skipIf(!REDIS_SERVER)('keeps the attributes of a binary-mode event on Redis', async () => {
    const [at, redis] = [await orders(), await startRedis()];
    await ok(at.words('publish orders.created --mode binary --data {"a":1} --header tenant=acme --subject', 'é 1'));
    const recording = await ok(at.words(RECORD));
    await ok(redis.words('publish'), { input: recording.stdout });
    const [[, fields]] = await redis.client.xrange('orders:created', '-', '+');
    expect(fields.slice(-4)).toEqual(['data', '{"a":1}', 'tenant', 'acme']);
    expect(await json(redis.words('tail --no-follow'))).toEqual([{ ...recording.records[0].event, tenant: 'acme' }]);
  });
});

it.skipIf(!REDIS_SERVER)('plays Redis entries with their keys, and their fields in order', async () => {
  const [from, to] = [await startRedis(), await startRedis()];
  const entries = [
    ['b', '1', 'a', Buffer.of(255, 0), 'b', '', Buffer.of(200), 'x'],
    ['data', GZIPPED_ORDER, '2', 'two', '1', 'one'],
  ];
  for (const fields of entries) await from.client.xadd('shop.eu:orders', '*', ...fields);
  await ok(to.words('publish'), { input: (await ok(from.words(RECORD))).stdout });
  const played = (await to.client.xrangeBuffer('shop.eu:orders', '-', '+')).map(([, fields]) => fields);
  expect(played).toEqual(entries.map((fields) => fields.map((field) => Buffer.from(field))));
});

it.skipIf(!REDIS_SERVER)('plays a scrubbed recording, and takes an edit that is written with escapes', async () => {
  const [from, to] = [await startRedis(), await startRedis()];
  await from.client.xadd('k', '*', 'email', 'ann@example.org', 'name', 'Ann');
  const { stdout, records } = await ok(from.words(`${RECORD} --redact data.email`));
  await ok(to.words('publish'), { input: stdout + stdout.replace('"Ann"', String.raw`"Zo\u00eb"`) });
  const { email } = records[0].event.data;
  expect(email).not.toBe('ann@example.org');
  expect((await to.client.xrange('k', '-', '+')).map(([, fields]) => fields)).toEqual(
    ['Ann', 'Zoë'].map((name) => ['email', email, 'name', name]),
  );
});

it('plays KurrentDB events with the bytes of their metadata, under new ids', async () => {
  const { on, url, type, stream } = await startKurrent();
  const connection = await connectKurrent(url);
  onTestFinished(() => connection.client.dispose());
  const metadata = ['', '{}', '{"a": 1.10, "b": null}', '{"n":5,"s":"5","o":{"x":1},"e":"\\u00e9"}', '\x01raw'];
  const events = metadata.map((text, at) => ({
    ...{ id: crypto.randomUUID(), type, isJson: at > 0, data: Buffer.from(ORDER), metadata: Buffer.from(text) },
  }));
  await appendEvents(connection, stream, events, undefined);
  await ok(on('publish --file', saved(...(await ok(on(RECORD, type))).lines)));
  const stored = [];
  for await (const { event } of connection.client.readStream(stream)) stored.push(event);
  const contents = stored.map(({ type, isJson, data, metadata }) => ({ type, isJson, data, metadata }));
  expect(contents.slice(5)).toEqual(contents.slice(0, 5));
  const records = (await ok(on(RECORD, type))).records.map(({ message: { defaults, checksum, ...rest } }) => rest);
  expect(records.slice(5)).toEqual(records.slice(0, 5));
  expect(new Set(stored.map(({ id }) => id)).size).toBe(10);
});

describe("on evt's own brokers", () => {
  it('stores the events of any recording, with --set applied, and says what is left out', async () => {
    const own = { event: { specversion: '1.0', id: '1', source: '/s', type: 'a', data: { n: 1 } } };
    const gone = { subscription: 'billing', event: null };
    const file = saved(own, rabbitLine('b'), gone, { type: 'c', message: null, data: {} });
    const { stderr } = await ok(['publish', '--set', 'data.test=true', '--file', file]);
    expect(stderr).toMatch(/header tenant.*property appId.*no longer had/);
    expect(await json('tail --no-follow')).toMatchObject([
      { id: '1', data: { n: 1, test: true } },
      { type: 'b', data: { total: 1.1, test: true } },
      { type: 'c', data: { test: true } },
    ]);
    await expectRefusal(['publish', '--set', 'test=1', '--file', file], 'write data.test');
    await expectRefusal(['publish', '--set', 'test=1'], 'Name a type');
  });

  it('keeps the gaps between arrivals, failures or event times', async () => {
    const at = (second: number) => new Date(second * 1000).toISOString();
    const file = saved(
      { receivedAt: at(0), event: { type: 'a', time: at(9000) } },
      { failedAt: at(20), event: { type: 'a', time: at(9000) } },
      { type: 'a', time: at(40) },
    );
    const startedAt = Date.now();
    await ok(['publish', '--pace', '50x', '--file', file]);
    const arrivals = (await json('tail --no-follow --meta')).map(({ receivedAt }) => Date.parse(receivedAt));
    expect(arrivals.map((time, index) => time - startedAt >= 400 * index)).toEqual([true, true, true]);
    await expectRefusal(['publish', '--pace', '1x', '--file', saved({ id: '1', type: 'a' })], '--pace needs');
    await expectRefusal(['publish', '--pace', 'fast', '--file', file], 'not a pace');
  });
});

it('does not drift when timers fire late', async () => {
  let now = 0;
  const clock = {
    now: () => now,
    async sleep(durationMs: number) {
      now += durationMs + 7;
    },
  };
  const events = [0, 1000, 1000, 500, 2000, 3000].map((recordedAt) => ({ recordedAt }) as never);
  const sent = [];
  for await (const batch of paced([events], 10, testSignal(), clock)) sent.push([now, batch.length]);
  expect(sent.join(' ')).toBe('0,1 107,3 207,1 307,1');
});

it.each([
  ['{"a":1.10,"b":"\\u00e9"}', '{"b":"é","a":1.1}', '{"a":1.10,"b":"\\u00e9"}'],
  ['[1234567890123456789,1]', '[1234567890123456800]', '[1234567890123456789]'],
  ['[1234567890123456789]', '[1234567890123456788]', '[1234567890123456788]'],
  ['{"a":"1","b":[]}', '{"a":1,"b":{}}', '{"a":1,"b":{}}'],
])('takes %s rewritten as %s to mean %s', (before, after, meant) => expect(withChanges(before, after)).toBe(meant));
