// Tests the native messages of RabbitMQ when they are taken, imported, peeked at or served.
import { gunzipSync, gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { keepRawProperties, rawPropertiesOf } from '../../src/brokers/rabbitmq/frames.js';
import { editedProperties } from '../../src/brokers/rabbitmq/message.js';
import { splitProperties } from '../../src/brokers/rabbitmq/properties.js';
import { messageOfRecord } from '../../src/core/messages/read-record.js';
import { serveCommand, serving } from '../serve/support.js';
import { open, read } from '../support/broker.js';
import { evt, json, ok, start } from '../support/cli.js';
import { CHF, decodeOrders, euroEditor, numbersIn, orderJson, orderProto } from '../support/orders.js';
import { hasRabbitMq, numbersOf, QUORUM, useRabbitMq } from '../support/rabbitmq.js';
import { restoreReleasedTake } from '../support/taken.js';

const BODIES = [gzipSync(orderJson(1)), orderProto(2), gzipSync(orderProto(300))];
const upTo = (count: number) => Array.from({ length: count }, (_, index) => index + 1);
const contents = (records) => records.map(({ event, message }) => ({ event, message }));

describe.skipIf(!hasRabbitMq(4))('on RabbitMQ', () => {
  const virtualHost = useRabbitMq(4);

  async function withLetters() {
    const rabbit = await virtualHost();
    await rabbit.billing();
    for (const [at, body] of BODIES.entries())
      rabbit.channel.publish('events', 'Order.created', body, { headers: { 'x-tenant': `t${at + 1}` } });
    await rabbit.reject('billing', BODIES.length);
    return rabbit;
  }

  async function expectEuros(rabbit) {
    const [first, second, third] = await rabbit.drain('billing');
    expect([String(gunzipSync(first.content)), second.content, gunzipSync(third.content)]).toEqual([
      orderJson(1, 'EUR'),
      orderProto(2, 'EUR'),
      orderProto(300, 'EUR'),
    ]);
    expect(third.properties.headers['x-tenant']).toBe('t3');
  }

  it('export, import and export again loses nothing', async () => {
    const { words } = await withLetters();
    const { stdout, records } = await ok(words('dlq export'));
    await ok('dlq import --yes', { input: stdout });
    expect(contents(await json('dlq export'))).toEqual(contents(records));
    expect(contents(await json('dlq list'))).toEqual(contents(await json(words('dlq list'))));
    expect(numbersIn(await json(['dlq', 'list', ...decodeOrders()]))).toEqual([1, 2, 300]);
  });

  it('a taken letter is shown as it was in place, with the decoder of the command that shows it', async () => {
    const rabbit = await withLetters();
    const views = async (on) => [
      contents(await json(on('dlq export'))),
      contents(await json(on('dlq list --where', "headers['x-tenant'] > 't1'", ...decodeOrders()))),
    ];
    const inPlace = await views(rabbit.words);
    expect(inPlace.map(numbersIn)).toEqual([
      [1, undefined, undefined],
      [2, 300],
    ]);
    await ok(rabbit.words('dlq take billing --yes --decode none'));
    expect(await views(rabbit.words)).toEqual(inPlace);
    await ok(rabbit.words('dlq replay --yes --limit 1 --dry-run --set data.n=5'));

    await rabbit.api('DELETE', `vhosts/${rabbit.vhost}`);
    const local = (text: string, ...more: string[]) => [...text.split(' '), ...more];
    expect(await views(local)).toEqual(inPlace);
    const [{ id }] = await json('dlq list');
    expect(contents(await json(['dlq', 'show', id]))).toEqual(inPlace[0].slice(0, 1));
    expect(await json(local('erase --yes --where', 'data.n = 300', ...decodeOrders()))).toMatchObject([{ letters: 1 }]);
    expect(await json('dlq list')).toHaveLength(2);
  });

  it('an edit of a taken letter goes back encoded', async () => {
    const rabbit = await withLetters();
    await ok(rabbit.words('dlq take billing --yes'));
    await ok(rabbit.words('dlq replay --yes --limit 1 --edit'), euroEditor());
    await ok(['dlq', 'replay', '--yes', '--set', 'data.currency=EUR', ...decodeOrders()]);
    await expectEuros(rabbit);
  });

  it('letters that version 0.1.0 took are decoded, edited and sent back', async () => {
    const rabbit = await virtualHost();
    await rabbit.billing();
    restoreReleasedTake((await open(rabbit.url)).origin);
    const listed = await json(['dlq', 'list', '--where', "headers['x-tenant'] = 't3'", ...decodeOrders()]);
    expect(listed).toMatchObject([{ event: { data: { n: 300 } }, message: { encoding: 'gzip' } }]);
    await ok(rabbit.words('dlq replay --yes --set data.currency=EUR', ...decodeOrders()));
    await expectEuros(rabbit);
  });

  it.each(['client', 'server'])('evt serve shows and edits letters with a decoder on the %s', async (side) => {
    const rabbit = await withLetters();
    const [ours, theirs] = side === 'client' ? [decodeOrders(), []] : [[], decodeOrders()];
    const { url } = await serveCommand(['--port 0 --url', rabbit.url, ...theirs].join(' '));
    const on = (text: string, ...more: string[]) => [...text.split(' '), ...more, ...ours, '--url', url];
    const where = `${CHF} AND headers['x-tenant'] > 't1'`;
    expect(numbersIn(await json(on('dlq list --where', where)))).toEqual([2, 300]);
    expect(await json(on('dlq groups --where', CHF))).toMatchObject([{ count: 3 }]);
    const { records } = await ok(on('tail --queue billing.dead --yes -o message --where', where));
    expect(records.map(({ message }) => messageOfRecord(JSON.stringify(message)).body)).toEqual(BODIES.slice(1));
    await rabbit.holds('billing.dead', 3);
    await ok(on('dlq replay --yes --limit 1 --edit'), euroEditor());
    await ok(on('dlq replay --yes --set data.currency=EUR'));
    await expectEuros(rabbit);
  });

  it('wait, groups and the editor see decoded bodies', async () => {
    const rabbit = await withLetters();
    expect(await json(rabbit.words('dlq groups --where', 'data.n > 1', ...decodeOrders()))).toMatchObject([
      { count: 2 },
    ]);
    await ok(rabbit.words('dlq replay --yes --edit --where', 'data.n = 300', ...decodeOrders()), euroEditor());
    expect(gunzipSync((await rabbit.drain('billing'))[0].content)).toEqual(orderProto(300, 'EUR'));
    const where = `${CHF} AND headers['x-tenant'] = 'acme'`;
    const waiting = start(rabbit.words('wait Order.created -o json --where', where, ...decodeOrders()));
    await waiting.said(/Waiting/);
    for (const [n, tenant] of [
      [1, 'zeta'],
      [2, 'acme'],
    ] as const)
      rabbit.channel.publish('events', 'Order.created', gzipSync(orderProto(n)), { headers: { 'x-tenant': tenant } });
    await waiting.ended;
    expect([waiting.code, numbersIn(waiting.records)]).toEqual([0, [2]]);
  });

  it('shows tables and arrays in headers as JSON, and keeps their bytes', async () => {
    const rabbit = await virtualHost();
    await rabbit.billing();
    const nested = {
      list: [1, 'zwölf', true, null, 1.5, Buffer.of(255)],
      long: { '!': 'long', value: 2 ** 53 + 2 },
      price: { '!': 'decimal', value: { places: 2, digits: 1250 } },
    };
    await rabbit.send(1, { headers: { nested } });
    await rabbit.reject('billing', 1);
    const [{ message }] = await json(rabbit.words('dlq export --where', `headers['x-death'] LIKE '%"rejected"%'`));
    expect(message.headers.nested).toBe(
      '{"list":[1,"zwölf",true,null,1.5,{"base64":"/w=="}],"long":9007199254740994,"price":1250e-2}',
    );
    expect(JSON.parse(message.headers['x-death'])).toMatchObject([
      { count: 1, queue: 'billing', 'routing-keys': ['Order.created'], time: expect.stringMatching(/^20.*Z$/) },
    ]);
    keepRawProperties(rabbit.connection);
    const [stored] = await rabbit.drain('billing.dead');
    const wire = splitProperties(rawPropertiesOf(stored));
    expect(editedProperties(wire, messageOfRecord(JSON.stringify(message))).headers).toBe(wire.headers);
  });

  it('scrubs a value out of a table, which stays a table', async () => {
    const rabbit = await virtualHost();
    await rabbit.billing();
    const email = 'ada@example.com';
    rabbit.channel.publish('events', 'Order.created', Buffer.from(JSON.stringify({ email })), {
      headers: { by: { email } },
    });
    await rabbit.reject('billing', 1);
    const { stdout, records } = await ok(rabbit.words('dlq export --redact data.email'));
    const { type, value } = messageOfRecord(JSON.stringify(records[0].message)).headers.find(
      ({ name }) => `${name}` === 'by',
    );
    expect([type, value.includes('email'), value.includes(email), stdout.includes(email)]).toEqual([
      'F',
      true,
      false,
      false,
    ]);
  });

  describe('tail --queue', () => {
    async function withBacklog(count: number) {
      const rabbit = await virtualHost();
      await rabbit.billing();
      await rabbit.send(count, { headers: { tenant: 'acme' } });
      return { ...rabbit, peek: (...more: string[]) => rabbit.words('tail --queue billing --yes', ...more) };
    }

    it('asks first, and receives no more messages than it shows', async () => {
      const rabbit = await withBacklog(4);
      const unasked = await evt(rabbit.words('tail --queue billing'));
      expect([unasked.code, unasked.stderr]).toEqual([2, expect.stringMatching(/from consumers.*redelivered.*--yes/s)]);
      expect((await evt(rabbit.peek('--read-only'))).code).toBe(3);
      const reader = await (await serving({ broker: await open(rabbit.url) })).as('read');
      await expect(read(reader, { queue: 'billing' })).rejects.toThrow('redelivered');
      expect(numbersIn(await json(rabbit.peek('--count', '2')))).toEqual([1, 2]);
      await rabbit.holds('billing', 4);
      expect((await rabbit.drain('billing')).map(({ fields }) => fields.redelivered)).toEqual([
        true,
        true,
        false,
        false,
      ]);
    });

    it('selects from the backlog, ends at its end, and leaves it in order', async () => {
      const rabbit = await withBacklog(2500);
      rabbit.channel.publish('events', 'Order.paid', gzipSync(orderJson(2501)));
      await rabbit.holds('billing', 2501);
      expect(numbersIn(await json(rabbit.peek()))).toEqual(upTo(2501));
      expect(await json(rabbit.peek('Order.paid', '--meta'))).toMatchObject([
        { position: 'peek-2501', message: { route: 'Order.paid', encoding: 'gzip' } },
      ]);
      const where = "headers.tenant = 'acme' AND data.n > 2000";
      const { records } = await ok(rabbit.peek('-o', 'message', '--count', '2', '--where', where));
      expect(records.map(({ message }) => message.body)).toEqual(['{"n":2001}', '{"n":2002}']);
      await rabbit.holds('billing', 2501);
      expect(numbersOf((await rabbit.drain('billing')).slice(0, -1))).toEqual(upTo(2500));
    });

    it('loses nothing when it is killed, and says what consumers hold', async () => {
      const rabbit = await withBacklog(3000);
      const running = start(rabbit.peek());
      running.child.stdout.pause();
      await expect.poll(() => rabbit.count('billing'), { interval: 1 }).toBeLessThan(3000);
      running.child.kill('SIGKILL');
      await rabbit.holds('billing', 3000);
      await rabbit.channel.get('billing');
      const { records, stderr } = await ok(rabbit.peek());
      expect([numbersIn(records), stderr]).toEqual([upTo(3000).slice(1), expect.stringContaining('Left out: 1 of')]);
    });

    it('refuses what it cannot read without harm, and flags that do not apply', async () => {
      const rabbit = await withBacklog(0);
      await rabbit.queue('safe', QUORUM);
      await rabbit.queue('log', { 'x-queue-type': 'stream' });
      for (const [words, cause] of [
        [rabbit.words('tail --yes --queue safe'), 'delivery limit'],
        [rabbit.words('tail --yes --queue log'), 'is a stream'],
        [rabbit.words('tail --yes --queue biling'), 'Did you mean "billing"'],
        [rabbit.peek('--last', '5'), '--last does not go with --queue'],
        [rabbit.peek('--since', '1h'), '--since does not go with --queue'],
        [['tail', '--queue', 'billing'], 'only RabbitMQ'],
      ] as [string[], string][])
        expect(await evt(words)).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) });
      expect(await json(rabbit.peek())).toEqual([]);
    });
  });
});
