import { rmSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { evt, json, ok } from '../support/cli.js';
import { writeInHome } from '../support/files.js';
import { NATS_SERVER, natsClient, startNats } from '../support/nats.js';
import { hasRabbitMq, useRabbitMq } from '../support/rabbitmq.js';
import { REDIS_SERVER, startRedis } from '../support/redis.js';

const order = (n: number, currency = 'CHF') => `{"n":${n},"id":900719925474099${n}9,"currency":"${currency}"}`;
const CORRUPT = gzipSync(order(9)).subarray(0, 20);
const UNKNOWN = Buffer.from([8, 150, 1, 255]);
const CHF = "data.currency = 'CHF'";
const numbers = (records) => records.map((record) => (record.event ?? record).data?.n);

describe.skipIf(!hasRabbitMq(4))('on RabbitMQ', () => {
  const virtualHost = useRabbitMq(4);

  async function withLetters() {
    const rabbit = await virtualHost();
    await rabbit.billing();
    const bodies = [
      [Buffer.from(order(1)), { headers: { 'X-Tenant': 'acme', tries: 3 } }],
      [
        gzipSync(order(2)),
        { contentEncoding: 'gzip:UTF-8', contentType: 'application/json', headers: { 'x-tenant': 'acme' } },
      ],
      [gzipSync(order(3)), { contentType: 'application/octet-stream', headers: { 'x-tenant': 'zeta' } }],
      [gzipSync(order(4, 'EUR')), {}],
      [CORRUPT, { contentEncoding: 'gzip' }],
      [UNKNOWN, {}],
    ];
    for (const [body, options] of bodies) rabbit.channel.publish('events', 'Order.created', body, options);
    await rabbit.reject('billing', bodies.length);
    return rabbit;
  }

  it('filters inside compressed letters and by header, and counts those that it cannot read', async () => {
    const { words } = await withLetters();
    const listed = await ok(words('dlq list -o json --yes --where', CHF));
    expect(numbers(listed.records)).toEqual([1, 2, 3]);
    expect(listed.stdout).toContain('"id":90071992547409929');
    expect(listed.stderr).toContain('met 2 bodies that it could not read (the first: gzip: it ends too early)');
    expect(listed.records[1].message).toMatchObject({
      route: 'Order.created',
      headers: { 'x-tenant': 'acme' },
      properties: { contentEncoding: 'gzip:UTF-8' },
      encoding: 'gzip',
      format: 'json',
    });
    const byHeader = await ok(words('dlq list -o json --yes --where', "headers['x-tenant'] = 'acme'"));
    expect(numbers(byHeader.records)).toEqual([1, 2]);
    expect(
      numbers(await json(words('dlq list --yes --where', "headers.tries > 2 AND message.route = 'Order.created'"))),
    ).toEqual([1]);
    const [corrupt] = await json(words('dlq list --yes --where', 'EXISTS evtundecoded'));
    expect(corrupt.event.data_base64).toBe(CORRUPT.toString('base64'));
    expect((await ok(words('dlq purge --dry-run --yes -o pretty --where', CHF))).stdout).toContain(
      'could not read the body of 2 dead letters',
    );
    expect(numbers(await json(words('dlq list --yes --decode none --where', CHF)))).toEqual([1]);
  });

  it('never selects a letter by the data that it could not read, nor calls that no match', async () => {
    const { words } = await withLetters();
    for (const where of ['NOT EXISTS data.currency', 'data.currency IS NULL', 'NOT (data.currency IS NOT NULL)']) {
      const { code, records } = await evt(words('dlq purge --yes -o json --where', where));
      expect([code, records]).toMatchObject([1, [{ purged: 0, unread: 2 }]]);
    }
    const edited = await evt(words('dlq replay --yes --set data.currency=EUR'));
    expect([edited.code, edited.stderr]).toEqual([2, expect.stringContaining('has no fields to set: gzip')]);
  });

  it('sends an edit back compressed, with its labels, and an unedited letter with its own bytes', async () => {
    const rabbit = await withLetters();
    await ok(rabbit.words('dlq replay billing --yes --set data.currency=USD --where', 'data.n IN (2, 3)'));
    await ok(rabbit.words('dlq replay billing --yes --where', 'data.n = 4'));
    const received = await rabbit.drain('billing');
    expect(received.map(({ content }) => String(gunzipSync(content)))).toEqual([
      order(2, 'USD'),
      order(3, 'USD'),
      order(4, 'EUR'),
    ]);
    expect(
      received.map(({ properties }) => [
        properties.contentType,
        properties.contentEncoding,
        properties.headers['x-tenant'],
      ]),
    ).toEqual([
      ['application/json', 'gzip:UTF-8', 'acme'],
      ['application/octet-stream', undefined, 'zeta'],
      [undefined, undefined, undefined],
    ]);
  });
});

describe.skipIf(!REDIS_SERVER)('on Redis', () => {
  it('decodes the body field, or the only binary field, and edits it in place', async () => {
    const redis = await startRedis();
    await redis.group('orders', 'billing');
    await redis.client.xadd('orders', '1-0', 'tenant', 'acme', 'data', gzipSync(order(1)));
    await redis.client.xadd('orders', '2-0', 'blob', gzipSync(order(2)), 'tenant', 'zeta');
    await redis.client.xadd('orders', '3-0', 'blob', UNKNOWN, 'tenant', 'zeta');
    const tailed = await ok(redis.words('tail --no-follow --meta --where', CHF));
    expect(tailed.records.map(({ message }) => [message.bodyField, message.headers.tenant])).toEqual([
      ['data', 'acme'],
      ['blob', 'zeta'],
    ]);
    expect(tailed.stderr).toContain('met 1 body that it could not read (the field blob holds bytes)');
    await redis.fail('orders', 'billing');
    await ok(redis.words('dlq replay --yes --set data.currency=USD --where', 'data.n = 2'));
    const [, [name, body, ...rest]] = (await redis.client.xrevrangeBuffer('orders', '+', '-', 'COUNT', 1))[0];
    expect([name, gunzipSync(body), ...rest.slice(0, 2)].map(String)).toEqual([
      'blob',
      order(2, 'USD'),
      'tenant',
      'zeta',
    ]);
  });
});

describe.skipIf(!NATS_SERVER)('on a NATS stream', () => {
  async function streamOf(...bodies) {
    const server = await startNats();
    const { client, manager } = await natsClient(server.url);
    await manager.streams.add({ name: 'ORDERS', subjects: ['orders.>'] });
    for (const body of bodies) await client.publish('orders.new', body);
    return (text: string, ...more: string[]) => [...text.split(' '), ...more, '--url', `${server.url}?stream=ORDERS`];
  }

  it('shows a corrupt or endless body as bytes with the reason, and goes on', async () => {
    const words = await streamOf(gzipSync(Buffer.alloc(65 * 1024 * 1024)), CORRUPT, gzipSync(order(1)));
    const { records, stderr } = await ok(words('tail --no-follow'));
    expect(records).toMatchObject([
      { evtundecoded: expect.stringMatching(/^gzip: /), data_base64: expect.any(String) },
      { evtundecoded: 'gzip: it ends too early', data_base64: CORRUPT.toString('base64') },
      { data: { n: 1 } },
    ]);
    expect(stderr).toContain('evt met 2 bodies that it could not read');
    expect((await ok(words('tail --no-follow --last 5 --where', CHF))).stderr).toContain('met 2 bodies');
  });

  it('keeps positions right when a page is handed on in parts, as its bodies expand greatly', async () => {
    const bodies = Array.from({ length: 40 }, (_, n) => gzipSync(`{"n":${n},"pad":"${'x'.repeat(5_000_000)}"}`));
    const words = await streamOf(...bodies);
    const { records } = await ok(words('tail --no-follow --meta --where', 'data.n IN (7, 33)'));
    expect(records.map(({ position, event }) => [position, event.data.n])).toEqual([
      ['8', 7],
      ['34', 33],
    ]);
  });

  it('unwraps the envelopes of SNS and EventBridge', async () => {
    const bridge = {
      version: '0',
      id: 'e1',
      'detail-type': 'Order Placed',
      source: 'shop',
      account: '1',
      region: 'r',
      detail: { n: 2 },
    };
    const sns = (Message: string) =>
      JSON.stringify({ Type: 'Notification', MessageId: 'm', TopicArn: 'arn:t', Message }, null, 2);
    const words = await streamOf(
      sns(order(1)),
      JSON.stringify(bridge),
      sns(JSON.stringify(bridge)),
      sns(gzipSync(order(3)).toString('base64')),
    );
    const records = await json(words('tail --no-follow --meta'));
    expect(numbers(records)).toEqual([1, 2, 2, 3]);
    expect(records.map(({ message }) => [message.format, message.encoding, message.envelope?.TopicArn])).toEqual([
      ['sns', null, 'arn:t'],
      ['eventbridge', null, undefined],
      ['sns, eventbridge', null, 'arn:t'],
      ['sns', 'gzip, base64', 'arn:t'],
    ]);
    expect(records[1].event).toMatchObject({ type: 'Order Placed', id: 'e1' });
  });

  it('records the body as the broker has it', async () => {
    const body = gzipSync(order(1));
    const [{ event, message }] = (await ok((await streamOf(body))('tail --no-follow -o message'))).records;
    expect([event.data.n, message.body]).toEqual([1, { base64: body.toString('base64') }]);
  });
});

it("refuses a subscription's filter that names headers", async () => {
  const refused = await evt(['sub', 'create', 'billing', 'Order.*', '--where', "headers.tenant = 'acme'"]);
  expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining('cannot name headers')]);
});

it("takes a schema's defaults, unset fields and times in any zone for what was written", async () => {
  const fields = 'int32 id = 1; Status status = 2; google.protobuf.Timestamp at = 3; Order parent = 4;';
  writeInHome(
    'order.proto',
    `syntax = "proto3"; import "google/protobuf/timestamp.proto"; enum Status { NEW = 0; } message Order { ${fields} }`,
  );
  const data = '{"id":1,"at":"2027-01-01T01:00:00+01:00","parent":null}';
  await ok(['publish', 'Order.created', '--encode', 'proto:order.proto#Order', '--data', data]);
  expect(await json('tail --no-follow --decode proto:order.proto#Order')).toMatchObject([
    { data: { id: 1, status: 'NEW', at: '2027-01-01T00:00:00Z' } },
  ]);
});

it("runs a context's command in the folder where it was saved, and lets a flag override a missing schema", async () => {
  writeInHome(
    'codec.mjs',
    `for await (const line of (await import('node:readline')).createInterface(process.stdin)) console.log(JSON.stringify({ id: JSON.parse(line).id, data: 7 }));`,
  );
  const schema = writeInHome('a.proto', 'syntax = "proto3"; message A { int32 n = 1; }');
  await ok('publish A.b --encode proto:a.proto --data {"n":1} --url sqlite:a.db');
  await ok(['context', 'add', 'command', 'sqlite:a.db', '--decode', `exec:"${process.execPath}" codec.mjs`]);
  await ok('context add gone sqlite:a.db --decode proto:a.proto');
  expect(await json('tail --no-follow --context command', { cwd: '/' })).toMatchObject([{ data: 7 }]);
  rmSync(schema);
  expect(await json('tail --no-follow --context gone --decode none')).toMatchObject([{ data_base64: 'CAE=' }]);
});
