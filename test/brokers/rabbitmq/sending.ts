import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import protobuf from 'protobufjs';
import { expect, it } from 'vitest';
import { ok, start } from '../../support/cli.js';
import { ROOT } from '../../support/files.js';
import { expectRefusal, GZIPPED_ORDER, saved } from '../../support/recordings.js';

export function sendingTests(fresh) {
  async function withQueue() {
    const rabbit = await fresh();
    await rabbit.billing();
    return rabbit;
  }

  it('sends the data alone or with attribute headers, and takes properties from --header', async () => {
    const rabbit = await withQueue();
    const publish = (flags: string) => ok(rabbit.words(`publish Order.created --id e1 --data {"a":1.10} ${flags}`));
    await publish(
      '--mode plain --header x-tenant=acme --header reply_to=me --header priority=4 --header headers.type=t',
    );
    await publish('--mode binary --subject o-1 --encode gzip');
    await ok(['publish', 'Order.created', '--data', '{"a":1}', '--url', `${rabbit.url}&mode=plain`]);
    const [plain, binary, byUrl] = await rabbit.drain('billing');
    expect([String(plain.content), String(byUrl.content)]).toEqual(['{"a":1.10}', '{"a":1}']);
    expect(plain.properties).toMatchObject({ contentType: 'application/json', replyTo: 'me', priority: 4 });
    expect([plain.properties.headers, byUrl.properties.headers]).toEqual([{ 'x-tenant': 'acme', type: 't' }, {}]);
    expect(String(gunzipSync(binary.content))).toBe('{"a":1.10}');
    expect(binary.properties).toMatchObject({
      contentEncoding: 'gzip',
      headers: { cloudEvents_specversion: '1.0', cloudEvents_id: 'e1', cloudEvents_subject: 'o-1' },
    });
    for (const [flags, cause] of [
      ['--key k', 'no key'],
      ['--header priority=high', '0 to 255'],
      ['--header CC=other', 'routing keys'],
      ['--header a=1 --header a=2', 'more than once'],
      [`--header ${'n'.repeat(256)}=1`, '255 bytes'],
      ['--mode plain --subject s', 'no place for --subject'],
    ])
      await expectRefusal(rabbit.words(`publish Order.created ${flags}`), cause);
    expect(await rabbit.count('billing')).toBe(0);
  });

  it('encodes protobuf, and edits a recording of it only with its decoder', async () => {
    const rabbit = await withQueue();
    const file = join(ROOT, 'test/fixtures/codecs/common/money.proto');
    const Money = new protobuf.Root().loadSync(file, { keepCase: true }).lookupType('Money');
    const spec = `proto:${file}#${Money.fullName.slice(1)}`;
    const tail = start(rabbit.words('tail --yes --count 1 -o message --decode', spec));
    await tail.said('Tailing');
    const publish = (data: string) =>
      rabbit.words('publish Order.created --encode gzip --encode', spec, '--data', data);
    await ok(publish('{"currency_code":"CHF"}'));
    await expectRefusal(publish('{"curency":"CHF"}'), 'curency');
    await tail.ended;
    const changed = saved(tail.lines[0].replace('"CHF"', '"EUR"'));
    await ok(rabbit.words('publish --file', saved(tail.lines[0])));
    await expectRefusal(rabbit.words('publish --file', changed), 'without its decoder');
    await ok(rabbit.words('publish --file', changed, '--decode', spec));
    const currencies = (await rabbit.drain('billing')).map(
      ({ content }) => Money.decode(gunzipSync(content)).currency_code,
    );
    expect(currencies).toEqual(['CHF', 'CHF', 'EUR']);
  });

  it('plays a recording with every property and header type, to its own exchange', async () => {
    const rabbit = await withQueue();
    const tail = start(rabbit.words('tail --yes --count 2 -o message'));
    await tail.said('Tailing');
    const headers = {
      ...{ text: 'é', bytes: Buffer.of(255, 0), flag: true, nothing: null, list: [1, 'a'], table: { a: { b: 1.5 } } },
      ...{ long: { '!': 'long', value: 5 }, at: { '!': 'timestamp', value: 7 }, small: -3 },
    };
    const properties = { contentEncoding: 'gzip', correlationId: 'c\\x41', timestamp: 1700000000, priority: 0 };
    rabbit.channel.publish('events', 'Order.created', GZIPPED_ORDER, { headers, ...properties, userId: 'guest' });
    rabbit.channel.publish('events', 'Order.paid', Buffer.alloc(0));
    await tail.ended;
    const received = async () =>
      (await rabbit.drain('billing')).map(({ fields: { exchange, routingKey }, properties, content }) => ({
        ...{ exchange, routingKey, properties, content },
      }));
    await rabbit.holds('billing', 2);
    const originals = await received();
    const again = start(rabbit.words('tail --yes --count 2 -o message'));
    await again.said('Tailing');
    expect((await ok(['publish', '--file', saved(...tail.lines), '--url', rabbit.plainUrl])).stderr).toBe('');
    expect(await received()).toEqual(originals);
    await again.ended;
    expect(again.records[0].message.wireHeaders).toEqual(tail.records[0].message.wireHeaders);
  });

  it('plays an export without its old failures, its copies or another user, and says so', async () => {
    const rabbit = await withQueue();
    await rabbit.queue('audit', {}, 'audit');
    await rabbit.send(1, { CC: ['audit'], headers: { tenant: 'acme' }, userId: 'guest' });
    await rabbit.reject('billing', 1);
    const [line] = (await ok(rabbit.words('dlq export --yes'))).lines;
    const played = await ok(rabbit.words('publish --file', saved(line.replace('"guest"', '"shop"'))));
    for (const part of ['header x-death', 'header CC', 'property userId']) expect(played.stderr).toContain(part);
    const [{ properties, fields }] = await rabbit.drain('billing');
    expect([fields.routingKey, properties.headers, properties.userId]).toEqual([
      'Order.created',
      { tenant: 'acme' },
      undefined,
    ]);
    expect(await rabbit.count('audit')).toBe(1);
  });
}
