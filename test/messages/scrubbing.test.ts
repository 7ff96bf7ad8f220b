import { existsSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { jsonEvent } from '@kurrent/kurrentdb-client';
import protobuf from 'protobufjs';
import { describe, expect, it } from 'vitest';
import { loadCodec } from '../../src/core/codecs/load.js';
import { MOTO, on, stringAttributes, useMoto } from '../brokers/aws/moto.js';
import { startKurrent } from '../brokers/kurrent/server.js';
import { evt, json, ok, start } from '../support/cli.js';
import { withDead } from '../support/dead-letters.js';
import { inHome, writeInHome } from '../support/files.js';
import { NATS_SERVER, natsClient, startNats } from '../support/nats.js';
import { hasRabbitMq, useRabbitMq } from '../support/rabbitmq.js';
import { REDIS_SERVER, startRedis } from '../support/redis.js';
import { startRegistry } from '../support/schema-registry.js';

const EMAIL = 'ada.lovelace@maths.example';
const TOKEN = 'tok-51f0c2e9a7';
const STAND_IN = /^redacted[0-9a-f]{16}@example\.invalid$/;
const BY_EMAIL = ['--redact', 'data.customer.email'];
const order = (n: number, email = EMAIL) => ({ n, customer: { email }, note: `Write to ${email} today` });
const bytesOf = (value) => (typeof value === 'string' ? Buffer.from(value) : Buffer.from(value.base64, 'base64'));

/** Lists the bytes and all that can be decoded from them as JSON, base64 or gzip, layer by layer. */
function layersOf(bytes: Buffer, depth = 0): string[] {
  const text = bytes.toString('latin1');
  const inner = bytes[0] === 0x1f && bytes[1] === 0x8b ? [gunzipSync(bytes)] : [];
  for (const [run] of text.matchAll(/[\w+/]{8,}=*/g)) inner.push(Buffer.from(run, 'base64'));
  return [text, ...(depth < 5 ? inner.flatMap((one) => layersOf(one, depth + 1)) : [])];
}

function expectGone(output: string, ...secrets: string[]) {
  const layers = layersOf(Buffer.from(output)).join('\n').toLowerCase();
  for (const secret of secrets) expect(layers).not.toContain(secret.toLowerCase());
}

const PROTO = `syntax = "proto3"; package shop;
enum Tier { TIER_UNSPECIFIED = 0; PLATINUM = 1; }
message Customer { string email = 1; int32 pin = 2; Tier tier = 3; bytes scan = 4; float score = 5; }
message Order { int32 n = 1; Customer customer = 2; string note = 3; }`;
const NEWER_PROTO = PROTO.replace('string note = 3;', 'string note = 3; string contact = 9; int32 code = 10;');
const Order = protobuf.parse(NEWER_PROTO).root.lookupType('shop.Order');
const protoOrder = (n: number) => {
  const customer = { email: EMAIL, pin: 2_000_000_001, tier: 1, scan: Buffer.from('passport'), score: 0.25 };
  return Buffer.from(Order.encode({ ...order(n), customer, contact: EMAIL, code: 2_000_000_001 }).finish());
};
const decodeFlag = () => ['--decode', `proto:${writeInHome('order.proto', PROTO)}#shop.Order`];

describe("on evt's own broker", () => {
  const publish = (...data: unknown[]) =>
    ok('publish --file -', {
      input: data.map((one) => `${JSON.stringify({ type: 'Order.created', ...one })}\n`).join(''),
    });

  it('replaces a value and its repeats in every output format, with a stand-in of this run only', async () => {
    await publish({ data: order(1), subject: `to/${encodeURIComponent(EMAIL)}` }, { data: order(2) });
    await publish({ data: order(3, 'bob@b.example') });
    const emails = new Set();
    for (const flags of ['-o json', '-o json --meta', '-o data', '-o message', '-o pretty', '-o pretty --reveal']) {
      const { stdout, lines } = await ok([...`tail --no-follow ${flags}`.split(' '), ...BY_EMAIL]);
      expectGone(stdout, 'lovelace', 'bob@');
      const [first, second, third] = lines.map((line) => /"email":"(.*?)"/.exec(line)?.[1]);
      expect(first).toMatch(STAND_IN);
      expect([second === first, third === first]).toEqual([true, false]);
      expect(lines[0]).toContain(`Write to ${first} today`);
      emails.add(first);
    }
    expect(emails.size).toBe(6);
  });

  it('keeps JSON types and the other values, in every item of a list', async () => {
    const item = '{"sku":"A-1","price":12.50,"gift":true,"ref":9007199254740993,"tag":null,"on":"2024-02-29"}';
    const data = `{"items":[${item},${item}],"by":{"${EMAIL}":1},"big":9007199254740995,"total":25.00,"n":1}`;
    await ok(['publish', 'Order.created', '--subject', '7', '--data', data]);
    const { stdout, records } = await ok('tail --no-follow --redact data.items[*] --redact data.by --redact subject');
    const [first, second] = records[0].data.items;
    expect(first).toEqual(second);
    expect(first).toEqual({
      sku: expect.stringMatching(/^redacted/),
      price: expect.any(Number),
      gift: false,
      ref: expect.any(Number),
      tag: null,
      on: expect.stringMatching(/^19|^20/),
    });
    expect(records[0].subject).toMatch(/^\d\d+$/);
    expect(stdout).toContain('"big":9007199254740995,"total":25.00,"n":1}');
    expectGone(stdout, 'A-1"', '12.50', '9007199254740993', '2024-02-29', EMAIL);
    await ok('publish --file - --url sqlite:other.db', { input: stdout });
  });

  it('finds a repeat that is escaped or compressed inside base64', async () => {
    const escaped = Buffer.from('{"name": "Zo\\u00eb M\\u00fcller", "q": "???>>>"}');
    const [ctx, url] = [escaped.toString('base64'), escaped.toString('base64url')];
    const zipped = gzipSync(EMAIL).toString('base64');
    await publish({ subject: ctx, data: { customer: { name: 'Zoë Müller', email: EMAIL }, ctx, url, zipped } });
    const [{ subject, data }] = (await ok('tail --no-follow --redact data.customer')).records;
    for (const text of [subject, data.ctx, data.url])
      expect(JSON.parse(String(Buffer.from(text, 'base64')))).toEqual({ name: data.customer.name, q: '???>>>' });
    expect(String(gunzipSync(Buffer.from(data.zipped, 'base64')))).toBe(data.customer.email);
  });

  it('follows a path in any letter case and into a string of JSON, and counts the records without it', async () => {
    const customer = JSON.stringify({ email: EMAIL, n: 1 }, null, 1);
    await publish({ data: { customer } }, { data: { Customer: { Email: EMAIL } } }, { data: { n: 3 } });
    const { records, stderr } = await ok(['tail', '--no-follow', ...BY_EMAIL]);
    const email = records[1].data.Customer.Email;
    expect(email).toMatch(STAND_IN);
    expect(JSON.parse(records[0].data.customer)).toEqual({ email, n: 1 });
    expect(stderr).toContain('--redact data.customer.email matched nothing in 1 of 3 records.');
  });

  it('leaves the type, dates and small numbers that repeat a value by chance, and names the places', async () => {
    const customer = { email: EMAIL, status: 'created', last: 'Order.created', zip: 2027, country: 'CH', at: '06:41' };
    const others = { date: '2027-01-04', due: 'by 04.01.2027 06:41:17', total: 2027, kind: 'Order.created' };
    const event = { subject: 'CH-ZH', data: { customer, ...others, note: 'to 2027 Town', by: { [EMAIL]: EMAIL } } };
    await publish(event, event);
    const { records, stderr } = await ok('tail --no-follow --redact data.customer');
    const { email, zip, at } = records[0].data.customer;
    expect(at).toMatch(/^\d\d:\d\d$/);
    expect(records[0]).toMatchObject({ type: 'Order.created', subject: 'CH-ZH', data: others });
    expect(records[0].data.note).toBe(`to ${zip} Town`);
    expect(stderr).toContain(`Also replaced repeats of the values in data.note, data.by['${email}'].\n`);
    expect(stderr).toContain('Left a short or common value in data.total, data.kind, type,');
    expect((await ok('tail --no-follow --redact type')).records[0].type).toMatch(/^redacted/);
  });

  it('scrubs inside a binary payload, and leaves out what it cannot read', async () => {
    const binary = (bytes: Buffer) => ({
      datacontenttype: 'application/octet-stream',
      data_base64: bytes.toString('base64'),
    });
    const text = { datacontenttype: 'text/xml', data: `<email>${EMAIL}</email>` };
    await publish(binary(gzipSync(JSON.stringify(order(1)))), binary(protoOrder(2)), text);
    const plain = await ok(['tail', '--no-follow', ...BY_EMAIL]);
    expect(plain.stderr).toContain('Left out 2 records that could not be scrubbed (the first: bytes of an unknown');
    expect(JSON.parse(String(gunzipSync(Buffer.from(plain.records[0].data_base64, 'base64')))).n).toBe(1);
    const decoded = await ok(['tail', '--no-follow', '-o', 'message', ...BY_EMAIL, ...decodeFlag()]);
    expect(Order.decode(Buffer.from(decoded.records[1].event.data_base64, 'base64')).customer.email).toMatch(STAND_IN);
    expectGone(plain.stdout + decoded.stdout, EMAIL);
  });

  it("gives stand-ins that fit an Avro schema's enums, decimals, fixed sizes and times", async () => {
    const fields = {
      tier: [{ type: 'enum', name: 'Tier', symbols: ['BASIC', 'PLATINUM'] }, 'PLATINUM'],
      total: [{ type: 'bytes', logicalType: 'decimal', precision: 6, scale: 2 }, 8642.97],
      card: [{ type: 'fixed', name: 'Card', size: 6 }, 'Y2FyZG5v'],
      born: [{ type: 'int', logicalType: 'date' }, '2024-02-29'],
      wakes: [{ type: 'int', logicalType: 'time-millis' }, '06:41:17'],
      email: [['null', 'string'], EMAIL],
    };
    const entries = Object.entries(fields);
    const schema = { type: 'record', name: 'Customer', fields: entries.map(([name, [type]]) => ({ name, type })) };
    const spec = `avro:${writeInHome('customer.avsc', JSON.stringify(schema))}`;
    const codec = await loadCodec(spec, {});
    const body = await codec.encode(
      Buffer.from(JSON.stringify(Object.fromEntries(entries.map(([name, [, value]]) => [name, value])))),
    );
    await publish({ datacontenttype: 'application/avro', data_base64: body.toString('base64') });
    const { records } = await ok(['tail', '--no-follow', '-o', 'message', '--redact', 'data', '--decode', spec]);
    const scrubbed = String(await codec.decode(Buffer.from(records[0].event.data_base64, 'base64')));
    expect(JSON.parse(scrubbed)).toMatchObject({
      tier: 'BASIC',
      total: expect.any(Number),
      email: expect.stringMatching(STAND_IN),
    });
    expectGone(scrubbed, ...entries.map(([, [, value]]) => String(value)));
  });

  it("drops unknown protobuf fields and fits a JSON Schema's enum, in a registry's framing", async () => {
    const { url } = await startRegistry([
      { id: 1, subject: 'a', schemaType: 'PROTOBUF', schema: PROTO },
      { id: 2, subject: 'b', schemaType: 'JSON', schema: '{"properties":{"tier":{"enum":["BASIC","PLATINUM"]}}}' },
    ]);
    const framed = (prefix: string, body: Buffer) => ({
      datacontenttype: 'application/octet-stream',
      data_base64: Buffer.concat([Buffer.from(prefix, 'hex'), body]).toString('base64'),
    });
    await publish(framed('00000000010202', protoOrder(1)), framed('0000000002', Buffer.from('{"tier":"PLATINUM"}')));
    const words = ['tail', '--no-follow', '-o', 'message', '--registry', url, '--redact', 'data.customer.pin'];
    const { records } = await ok([...words, '--redact', 'data.tier']);
    const [first, second] = records.map(({ event }) => Buffer.from(event.data_base64, 'base64'));
    expect(Object.keys(Order.toObject(Order.decode(first.subarray(7))))).toEqual(['n', 'customer', 'note']);
    expect(String(second.subarray(5))).toBe('{"tier":"BASIC"}');
  });

  it("takes the value out of a letter's errors, stacks and history, and the export can be imported", async () => {
    const errorOf = () => `No account for ${EMAIL.toUpperCase()} in zone 7`;
    await withDead(2, { errorOf, draft: { payload: { json: JSON.stringify({ ...order(1), zone: 7 }) } } });
    const { stdout, records } = await ok(['dlq', 'export', ...BY_EMAIL, '--redact', 'data.zone']);
    const { customer, zone } = records[0].event.data;
    expect(records[0].error).toContain(`No account for ${customer.email} in zone ${zone}`);
    expect(records[0].history[0].failures[0].stack).toContain(customer.email);
    expectGone(stdout, EMAIL);
    await ok('dlq import --yes --url sqlite:other.db', { input: stdout });
    expect(await json('dlq list --url sqlite:other.db')).toHaveLength(2);
  });

  it('fails, and leaves no file, when a path matches nothing', async () => {
    await withDead(1, { draft: { payload: { json: JSON.stringify(order(1)) } } });
    const exported = await evt(['dlq', 'export', '--file', 'out.jsonl', ...BY_EMAIL, '--redact', 'data.custmer.email']);
    expect([exported.code, existsSync(inHome('out.jsonl'))]).toEqual([2, false]);
    expect(exported.stderr).toContain(
      'data.custmer.email matched nothing in any record. Did you mean data.customer.email?',
    );
    const live = start('tail --from beginning --redact email');
    await live.said('--redact email has matched nothing so far. Did you mean data.customer.email?');
    expect(await live.stop('SIGINT')).toBe(2);
    const refused = await evt('tail --redact customer.email');
    expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining('Did you mean data.customer.email?')]);
  });
});

describe.skipIf(!hasRabbitMq(4))('on RabbitMQ', () => {
  const virtualHost = useRabbitMq(4);

  it('keeps a route that repeats a common word, and gives a table the same stand-ins as the data', async () => {
    const rabbit = await virtualHost();
    await rabbit.billing();
    const headersOf = ({ email, pin }) => ({ region: 'CH-ZH', by: { [email]: [{ email, pin }, 1.5, true], n: 7 } });
    const customer = { email: EMAIL, pin: 4711, status: 'created', likes: 'events', country: 'CH' };
    const headers = { ...headersOf(customer), 'x-jwt': TOKEN, 'X-Auth': TOKEN, 'x-hub-signature-256': TOKEN };
    rabbit.channel.publish('events', 'Order.created', Buffer.from(JSON.stringify({ customer })), { headers });
    await rabbit.reject('billing', 1);
    const { stdout, records } = await ok(rabbit.words('dlq export --yes --redact data.customer'));
    expectGone(stdout, EMAIL);
    const shown = await ok(rabbit.words('dlq show --yes -o pretty', records[0].id));
    expect(shown.stdout.match(/^ +(?:x-jwt|X-Auth|x-hub-signature-256) +••••••$/gm)).toHaveLength(3);
    await ok(rabbit.words('publish --yes --file -'), { input: stdout });
    await rabbit.holds('billing', 1);
    const [{ content, fields, properties }] = await rabbit.drain('billing');
    expect([fields.exchange, fields.routingKey]).toEqual(['events', 'Order.created']);
    expect(properties.headers).toMatchObject(headersOf(JSON.parse(String(content)).customer));
  });

  it('scrubs gzip and protobuf bodies, headers and properties, so that they still fit their schema', async () => {
    const rabbit = await virtualHost();
    await rabbit.billing();
    const headers = {
      'X-Token': TOKEN,
      pin: 2_000_000_001,
      nested: { to: EMAIL },
      codes: [2_000_000_001],
      tenant: 'acme',
    };
    const options = { headers, messageId: `m-${EMAIL}`, correlationId: TOKEN };
    const bodies = [gzipSync(protoOrder(1)), gzipSync(JSON.stringify(order(2))).subarray(0, 30)];
    for (const body of bodies) rabbit.channel.publish('events', 'Order.created', body, options);
    await rabbit.reject('billing', 2);
    const { stdout, stderr, records } = await ok(
      rabbit.words('dlq export --yes --redact data.customer --redact', "headers['x-token']", ...decodeFlag()),
    );
    expect(stderr).toContain('Left out 1 record that could not be scrubbed (gzip: it ends too early)');
    expectGone(
      stdout,
      EMAIL,
      TOKEN,
      'PLATINUM',
      'passport',
      '2000000001',
      Buffer.from('77359401', 'hex').toString('latin1'),
    );
    const [{ event, message }] = records;
    const received = Order.toObject(Order.decode(gunzipSync(bytesOf(message.body))), { bytes: String });
    const { tier, ...customer } = event.data.customer;
    expect(received).toEqual({ n: 1, customer, note: `Write to ${customer.email} today` });
    expect(tier ?? 'TIER_UNSPECIFIED').toBe('TIER_UNSPECIFIED');
    expect(message).toMatchObject({
      route: 'Order.created',
      encoding: 'gzip',
      format: 'protobuf',
      headers: { tenant: 'acme', pin: String(customer.pin), 'X-Token': message.properties.correlationId },
      properties: { messageId: `m-${customer.email}` },
    });
    await ok(rabbit.words('publish --yes --file -', ...decodeFlag()), { input: stdout });
    await rabbit.holds('billing', 1);
    const [{ content, properties }] = await rabbit.drain('billing');
    expect(Order.decode(gunzipSync(content)).customer.email).toBe(customer.email);
    expect(properties.headers).toMatchObject({ pin: customer.pin, nested: { to: customer.email }, tenant: 'acme' });

    // These letters are taken without their schema, so their events are stored as bytes.
    await ok(rabbit.words('dlq take billing --yes'));
    const taken = await ok(['dlq', 'export', ...BY_EMAIL, ...decodeFlag()]);
    expect(taken.records.map((record) => record.event.data.customer.email)).toEqual([expect.stringMatching(STAND_IN)]);
    expectGone(taken.stdout, EMAIL);
  });
});

describe.skipIf(!REDIS_SERVER)('on Redis', () => {
  it("scrubs an entry's fields, and the field that is its body", async () => {
    const redis = await startRedis();
    await redis.client.xadd('orders', '1-0', 'to', EMAIL, 'data', gzipSync(JSON.stringify(order(1))));
    await redis.client.xadd('orders', '2-0', 'pin', '7', 'n', '7', 'to', EMAIL);
    const words = redis.words('tail --no-follow --redact data.pin --redact headers.to', ...BY_EMAIL);
    for (const flags of [['-o', 'pretty', '--meta'], ['--meta']])
      expectGone((await ok([...words, ...flags])).stdout, EMAIL);
    const { stdout, records } = await ok([...words, '-o', 'message']);
    expectGone(stdout, EMAIL);
    const { to, data } = records[0].message.headers;
    expect(JSON.parse(String(gunzipSync(bytesOf(data))))).toEqual(order(1, to));
    expect(records[1].message.headers).toEqual({ pin: expect.stringMatching(/^\d\d+$/), n: '7', to });
    expect(records[1].event.data).toEqual(records[1].message.headers);
  });

  it("takes a value out of the stream's key in positions and names", async () => {
    const redis = await startRedis();
    await redis.group('orders:zeta-7', 'billing');
    await redis.client.xadd('orders:zeta-7', '*', 'tenant', 'zeta-7');
    await redis.fail('orders:zeta-7', 'billing');
    for (const command of ['tail --no-follow -o message', 'dlq export']) {
      const { stdout, records } = await ok(redis.words(`${command} --redact data.tenant`));
      expect(records[0].message.route).toBe(`orders:${records[0].event.data.tenant}`);
      expectGone(stdout, 'zeta-7');
    }
  });
});

it("scrubs a KurrentDB event's metadata and stream name, and the recording plays", async () => {
  const { client, on, stream, type } = await startKurrent();
  await client.appendToStream(
    stream,
    jsonEvent({ type, data: order(1), metadata: { to: EMAIL, by: { to: EMAIL }, pin: 4711 } }),
  );
  const { stdout, records } = await ok(
    on('tail --no-follow -o message --redact message.key --redact headers.pin', type, ...BY_EMAIL),
  );
  expectGone(stdout, EMAIL, stream);
  await ok(on('publish --yes --file -'), { input: stdout });
  const [{ event, message }] = records;
  const received = [];
  for await (const one of client.readStream(message.key)) received.push([one.event.data, one.event.metadata]);
  const to = event.data.customer.email;
  expect(received).toEqual([[order(1, to), { to, by: { to }, pin: Number(message.headers.pin) }]]);
});

describe.skipIf(!MOTO)('on SQS', () => {
  const account = useMoto();

  it('scrubs protobuf in base64, and the attributes', async () => {
    const aws = await account();
    await aws.failed('billing', [
      { MessageBody: protoOrder(1).toString('base64'), MessageAttributes: stringAttributes({ to: EMAIL }) },
    ]);
    const { stdout } = await ok(on('dlq export --yes', ...BY_EMAIL, ...decodeFlag()));
    expectGone(stdout, EMAIL);
    await ok(on('publish --yes --file - --to billing'), { input: stdout });
    const [{ Body, MessageAttributes }] = await aws.drain('billing');
    expect(MessageAttributes.to.StringValue).toMatch(STAND_IN);
    expect(Order.decode(Buffer.from(Body, 'base64')).customer.email).toBe(MessageAttributes.to.StringValue);
  });
});

describe.skipIf(!NATS_SERVER)('on a NATS stream', () => {
  it('scrubs inside envelopes and structured events, and in the subject', async () => {
    const server = await startNats();
    const { client, manager } = await natsClient(server.url);
    await manager.streams.add({ name: 'ORDERS', subjects: ['orders.>'] });
    const data = { ...order(1), account: 'c-7' };
    const bridge = { version: '0', id: 'e1', 'detail-type': 'Placed', source: 'shop', account: '1', region: 'r' };
    const sns = (Message: string) => ({ Type: 'Notification', TopicArn: 'arn:t', Subject: `For ${EMAIL}`, Message });
    const bodies = [
      { specversion: '1.0', id: '1', source: '/shop', type: 'Order.created', subject: EMAIL, data },
      sns(JSON.stringify({ ...bridge, resources: [EMAIL], detail: data })),
      sns(gzipSync(JSON.stringify(data)).toString('base64')),
    ];
    for (const body of bodies) await client.publish('orders.c-7.new', JSON.stringify(body, null, 1));
    const words = ['tail', '--no-follow', '-o', 'message', '--redact', 'data.account', ...BY_EMAIL];
    const { stdout, records } = await ok([...words, '--url', `${server.url}?stream=ORDERS`]);
    expectGone(stdout, EMAIL, '"c-7', '.c-7');
    const { account, customer } = records[0].event.data;
    expect(records.map(({ event, message }) => [event.data, message.route, message.format])).toEqual(
      ['json', 'sns, eventbridge', 'sns'].map((format) => [
        { ...order(1, customer.email), account },
        `orders.${account}.new`,
        format,
      ]),
    );
    expect(JSON.parse(records[0].message.body)).toEqual(records[0].event);
    expect(JSON.parse(JSON.parse(records[1].message.body).Message).detail).toEqual(records[1].event.data);
  });
});
