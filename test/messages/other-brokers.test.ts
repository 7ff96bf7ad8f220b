// Tests the decoding and editing of dead letters on SQS, NATS streams and KurrentDB.
import { brotliCompressSync, brotliDecompressSync, gunzipSync, gzipSync } from 'node:zlib';
import { binaryEvent } from '@kurrent/kurrentdb-client';
import { describe, expect, it } from 'vitest';
import { MOTO, on, stringAttributes, URL, useMoto } from '../brokers/aws/moto.js';
import { startKurrent } from '../brokers/kurrent/server.js';
import { orders } from '../brokers/nats/orders.js';
import { serveCommand } from '../serve/support.js';
import { open } from '../support/broker.js';
import { json, ok } from '../support/cli.js';
import { NATS_SERVER } from '../support/nats.js';
import { CHF, decodeOrders, numbersIn, orderJson, orderProto } from '../support/orders.js';
import { restoreReleasedTake } from '../support/taken.js';

const base64 = (bytes: Buffer) => bytes.toString('base64');
const unzipped = (text: string) => String(gunzipSync(Buffer.from(text, 'base64')));
const sns = (Message: string) => JSON.stringify({ Type: 'Notification', MessageId: 'm', TopicArn: 'arn:t', Message });
const bridge = (detail: string) =>
  `{"version":"0","id":"e1","detail-type":"Order.created","source":"shop","account":"1","region":"r","detail":${detail}}`;

describe.skipIf(!MOTO)('on SQS', () => {
  const fresh = useMoto();
  const local = (text: string, ...more: string[]) => [...text.split(' '), ...more];

  it.each(['in place', 'taken', 'through evt serve'])('letters %s are decoded, and edited in kind', async (how) => {
    const aws = await fresh();
    const bodies = [
      base64(gzipSync(orderJson(1))),
      sns(base64(orderProto(2))),
      base64(orderProto(3)),
      bridge(orderJson(4)),
    ];
    await aws.failed(
      'billing',
      bodies.map((MessageBody, at) => ({ MessageBody, MessageAttributes: stringAttributes({ n: `${at + 1}` }) })),
    );
    const inOrder = (records) => records.toSorted((a, b) => a.message.headers.n - b.message.headers.n);
    const list = async (words) => inOrder(await json(words('dlq list --yes --where', CHF, ...decodeOrders())));
    const inPlace = await list(on);
    expect(inPlace.map(({ event, message }) => [event.data.n, message.encoding, message.format])).toEqual([
      [1, 'gzip, base64', 'json'],
      [2, 'base64', expect.stringMatching(/^sns, proto/)],
      [3, 'base64', expect.stringMatching(/^proto/)],
      [4, null, 'eventbridge'],
    ]);
    let words = on;
    if (how === 'taken') {
      await ok(on('dlq take --yes'));
      for (const view of [on, local])
        expect(await list(view)).toMatchObject(inPlace.map(({ event, message }) => ({ event, message })));
      words = local;
    } else if (how === 'through evt serve') {
      const { url } = await serveCommand(`--port 0 --url ${URL}`);
      words = (text, ...more) => on(text, ...more, '--url', url);
      expect(numbersIn(await list(words))).toEqual([1, 2, 3, 4]);
    }
    await ok(words('dlq replay --yes --set data.currency=EUR', ...decodeOrders()));
    const received = await aws.drain('billing');
    const bodyOf = (n: number) => received.find((one) => one.MessageAttributes.n.StringValue === `${n}`).Body;
    expect([unzipped(bodyOf(1)), bodyOf(2), bodyOf(3), JSON.parse(bodyOf(4))]).toEqual([
      orderJson(1, 'EUR'),
      sns(base64(orderProto(2, 'EUR'))),
      base64(orderProto(3, 'EUR')),
      { ...JSON.parse(bridge(orderJson(4, 'EUR'))), id: expect.any(String) },
    ]);
  });

  it('a letter that version 0.1.0 took is decoded, edited and sent back', async () => {
    const aws = await fresh();
    await aws.queue('billing', { dlq: 'billing-dlq' });
    restoreReleasedTake((await open(URL)).origin);
    expect(numbersIn(await json(local('dlq list --where', "headers['x-tenant'] = 't1'")))).toEqual([1]);
    await ok(on('dlq replay --yes --set data.currency=EUR'));
    expect((await aws.bodies('billing')).map(unzipped)).toEqual([orderJson(1, 'EUR')]);
  });
});

it.skipIf(!NATS_SERVER)(
  "a NATS stream's letters are decoded by their Content-Encoding, and edited in kind",
  async () => {
    const at = await orders();
    await at.initAdvisories();
    await at.send(brotliCompressSync(orderJson(1)), { 'Content-Encoding': 'br', 'X-Tenant': 'acme' });
    await at.send(gzipSync(orderProto(2)), { 'Content-Encoding': 'gzip', 'X-Tenant': 'acme' });
    await at.fail(2);
    const where = `${CHF} AND headers['x-tenant'] = 'acme'`;
    expect(numbersIn(await json(at.words('dlq list --where', where, ...decodeOrders())))).toEqual([1, 2]);
    await ok(at.words('dlq replay --yes --set data.currency=EUR', ...decodeOrders()));
    const [first, second] = await at.drain('billing');
    expect([
      String(brotliDecompressSync(first.body)),
      gunzipSync(second.body),
      first.headers,
      second.headers,
    ]).toMatchObject([
      orderJson(1, 'EUR'),
      orderProto(2, 'EUR'),
      { 'Content-Encoding': 'br', 'X-Tenant': 'acme' },
      { 'Content-Encoding': 'gzip' },
    ]);
  },
);

it("KurrentDB's binary events are decoded in the log and when parked, and are replayed with their bytes", async () => {
  const { client, stream, type, group, on } = await startKurrent();
  const billing = await group('billing');
  const bodies = [gzipSync(orderJson(1)), orderProto(2)];
  await client.appendToStream(
    stream,
    bodies.map((data) => binaryEvent({ type, data, metadata: { tenant: 'acme' } })),
  );
  await billing.failUntil(2);
  const filter = ['--where', `${CHF} AND headers.tenant = 'acme'`, ...decodeOrders()];
  expect(numbersIn(await json(on('tail --no-follow --stream', stream, ...filter)))).toEqual([1, 2]);
  expect(numbersIn(await json(on('dlq list', billing.name, ...filter)))).toEqual([1, 2]);
  await ok(on('dlq replay --yes', billing.name, ...filter));
  await expect.poll(() => billing.handled.map(({ body }) => body)).toEqual(bodies);
});
