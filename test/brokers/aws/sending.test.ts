import { gunzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { json, ok, start } from '../../support/cli.js';
import { expectRefusal, GZIPPED_ORDER, rabbitLine, saved } from '../../support/recordings.js';
import { MOTO, on, queueArn, stringAttributes, URL, useMoto } from './moto.js';

describe.skipIf(!MOTO)('sending on AWS', () => {
  const fresh = useMoto();

  it('sends plain, compressed data as base64, with its headers and its message group', async () => {
    const aws = await fresh();
    await aws.queue('billing.fifo');
    const publish = (flags: string) => on(`publish Order.created --to billing.fifo --data {"a":1} ${flags}`);
    await ok(publish('--mode plain --key c-7 --header tenant=acme --encode gzip'));
    await expectRefusal(publish('--header aws.x=1'), 'does not start with');
    await expectRefusal(publish('--header tenant='), 'empty');
    const [{ Body, MessageAttributes, Attributes }, ...others] = await aws.drain('billing.fifo');
    expect([String(gunzipSync(Buffer.from(Body, 'base64'))), Attributes.MessageGroupId, others]).toEqual([
      '{"a":1}',
      'c-7',
      [],
    ]);
    expect(MessageAttributes).toEqual(stringAttributes({ 'content-encoding': 'gzip, base64', tenant: 'acme' }));
  });

  it('plays an export with its attribute types, and carries bytes from another broker as base64', async () => {
    const aws = await fresh();
    const MessageAttributes = {
      count: { DataType: 'Number.int', StringValue: '007' },
      blob: { DataType: 'Binary', BinaryValue: Uint8Array.of(255, 0) },
    };
    await aws.failed('billing', [{ MessageBody: '{ "n": 1 }', MessageAttributes }]);
    await ok(on('publish --file', saved(...(await ok(on('dlq export --yes billing'))).lines)));
    expect(await aws.drain('billing')).toMatchObject([{ Body: '{ "n": 1 }', MessageAttributes }]);

    const { stderr } = await ok(on('publish --to billing --file', saved(rabbitLine('Order.created'))));
    expect(stderr).toContain('header two words');
    const [carried] = await aws.drain('billing');
    expect([carried.Body, carried.MessageAttributes]).toEqual([
      GZIPPED_ORDER.toString('base64'),
      stringAttributes({ 'content-encoding': 'gzip, base64', tenant: 'acme', tries: '3' }),
    ]);
  });

  it('plays what it tailed on a bus without a second envelope, and refuses headers there', async () => {
    const aws = await fresh();
    await aws.queue('billing');
    await aws.rule('billing', ['Order.created'], { Arn: queueArn('billing') });
    const bus = ['--url', `${URL}?bus=shop`];
    const tail = start(on('tail Order.created --yes --count 1 -o message', ...bus));
    await tail.said('Tailing');
    await ok(on('publish Order.created --mode plain --source shop --data {"n":1}', ...bus));
    await tail.ended;
    expect(await json(on('publish --set data.n=2 --file', saved(...tail.lines), ...bus))).toMatchObject([
      { published: 1 },
    ]);
    await expectRefusal(on('publish Order.created --header a=1', ...bus), 'no headers');
    expect((await aws.bodies('billing')).map((body) => JSON.parse(body))).toMatchObject(
      [1, 2].map((n) => ({ source: 'shop', 'detail-type': 'Order.created', detail: { n } })),
    );
  });
});
