import { once } from 'node:events';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { METHODS, WINDOW } from '../../src/brokers/remote/protocol.js';
import { eventsOf } from '../../src/core/events/stored-event.js';
import { publish } from '../../src/core/publishing/publish.js';
import { tail } from '../../src/core/reading/tail.js';
import { definitionOf } from '../../src/core/subscriptions/define.js';
import { event, fill, idsTo, open, read, readIds, subscribe, testSignal } from '../support/broker.js';
import { bareSocket, cloudEvent, serving } from './support.js';

const EVERYTHING = { patterns: [], start: 'beginning', follow: false };

async function countingBroker() {
  const broker = await open('memory:');
  const counted = { pages: 0, broker: { ...broker, reader: { ...broker.reader } } };
  counted.broker.reader.open = async (...parameters) => {
    const pages = await broker.reader.open(...parameters);
    return (async function* () {
      for await (const page of pages) {
        counted.pages++;
        yield page;
      }
    })();
  };
  return counted;
}

describe("evt's protocol", () => {
  it.each([
    ['text that is no JSON', 'hello', 1002],
    ['JSON that is no message', 'null', 1002],
    ['a message of an unknown type', '{"type":"hi","id":1}', 1002],
    ['a call without arguments', '{"type":"call","id":1,"method":"reader.head"}', 1002],
    ['an oversized message', Buffer.alloc(5 * 1024 * 1024), 1009],
  ])('closes only the connection that sends %s', async (_, message, code) => {
    const { url, as, problems } = await serving();
    const [other, { socket, closed }] = [await as('read'), await bareSocket(url, 'evt.v1', 'read')];
    socket.send(message);
    expect(await closed).toMatchObject({ code });
    expect([await other.reader.head(), problems]).toEqual(['0', []]);
  });

  it('closes a connection whose bytes are no WebSocket frame', async () => {
    const { socket, closed } = await bareSocket((await serving()).url, 'evt.v1');
    socket._socket.write(Buffer.alloc(64, 0xff));
    expect(await closed).toMatchObject({ code: 1002 });
  });

  it('refuses a version that it does not speak', async () => {
    await expect(bareSocket((await serving()).url, 'evt.v2')).rejects.toThrow('400');
  });

  it('checks what would be stored, as core does', async () => {
    const { url, broker } = await serving();
    const { call } = await bareSocket(url, 'evt.v1');
    const put = (more) => [{ ...definitionOf({ name: 's', patterns: ['*'] }), ...more }, { from: 'end' }];
    const letter = { subscription: 's', error: '', attempts: 1, failedAt: 0, rounds: [], json: '{}\n{}' };
    const answers = [
      await call('writer.append', [], '{"type":"A.b"}\n{"type":7}\n'),
      await call('subscriptions.put', put({ where: 'data.a =' })),
      await call('subscriptions.put', put({ layers: { code: { concurrency: 0 } } })),
      await call('deadLetters.put', [[letter]]),
      await call('delivery.settle', ['token', [{ index: 0, kind: 'done', reply: '{' }]]),
      await call('reader.open', [
        { ...EVERYTHING, narrower: true },
        { count: 1, bytes: 1 },
      ]),
    ];
    expect(answers.map(({ error }) => error?.kind)).toEqual(Array(6).fill('invalid'));
    expect([await readIds(broker), await broker.subscriptions.list()]).toEqual([[], []]);
  });

  it('answers any arguments to any method without a fault', async () => {
    const { url, problems } = await serving({ broker: await open() });
    const { call } = await bareSocket(url, 'evt.v1');
    const calls = fc.tuple(fc.constantFrom(...METHODS.keys()), fc.array(fc.jsonValue(), { maxLength: 3 }));
    const answers = await Promise.all(fc.sample(calls, 600).map(([method, args]) => call(method, args)));
    expect(answers.filter(({ error }) => error?.kind === 'failed')).toEqual([]);
    expect(problems).toEqual([]);
  });

  it('reads no further ahead than its window for a reader that has stopped, and serves the others', async () => {
    const counted = await countingBroker();
    const { as, broker } = await serving({ broker: counted.broker });
    await fill(broker, 1000);
    const client = await as('read');
    const stalled = await tail(client, { follow: false, limit: { count: 10, bytes: 1e6 } }, testSignal());
    await expect.poll(() => counted.pages).toBe(WINDOW);
    expect(await readIds(client)).toEqual(idsTo(1000));
    expect(counted.pages).toBe(WINDOW + 1);
    const seen = [];
    for await (const { lines } of stalled) seen.push(...eventsOf(lines).map(({ id }) => id));
    expect(seen).toEqual(idsTo(1000));
  });

  it('starts no more calls for a client that does not read their results', async () => {
    const counted = await countingBroker();
    const { url, as, broker } = await serving({ broker: counted.broker, heartbeatMs: 600_000 });
    await fill(broker, 1, { data: 'x'.repeat(1e6) });
    const { socket, send, received } = await bareSocket(url, 'evt.v1', 'read');
    socket.pause();
    for (let call = 0; call < 80; call++) send('reader.open', [EVERYTHING, { count: 1, bytes: 1 }]);
    const other = await as('read');
    for (let call = 0; call < 200; call++) await other.reader.head();
    expect(counted.pages).toBeLessThan(40);
    socket.resume();
    await expect.poll(() => received.filter(({ type }) => type === 'end').length).toBe(80);
  });

  it('settles more than one message can hold', async () => {
    const { as, broker } = await serving({ heartbeatMs: 600_000 });
    await subscribe(broker, 's');
    await fill(broker, 10);
    const { delivery } = await as('consume');
    const worker = { id: 'w', host: 'h', pid: 1, startedAt: 0, subscription: 's', accepts: '' };
    const { token, positions } = await delivery.claim(worker, { count: 10, bytes: 1e6 }, testSignal());
    const reply = JSON.stringify('x'.repeat(8e6));
    expect(
      await delivery.settle(
        token,
        positions.map((_, index) => ({ index, kind: 'done', reply })),
      ),
    ).toBe('ok');
    expect(await broker.subscriptions.list()).toMatchObject([{ pending: 0 }]);
  });

  it('lets 500 clients tail at once', async () => {
    const { as, broker } = await serving({ heartbeatMs: 600_000 });
    const signal = () => new AbortController().signal;
    const tails = [];
    while (tails.length < 500) tails.push(await tail(await as('read'), { count: 100 }, signal()));
    const seen = tails.map(async (pages) => {
      const ids = [];
      for await (const { lines } of pages) ids.push(...eventsOf(lines).map(({ id }) => id));
      return ids.join();
    });
    const events = idsTo(100).map((id) => event(id));
    while (events.length > 0) await publish(broker, events.splice(0, 20));
    expect(new Set(await Promise.all(seen))).toEqual(new Set([idsTo(100).join()]));
  });
});

describe('a plain CloudEvents client', () => {
  const plain = (url, query = '', role = 'operate') => bareSocket(`${url}/events${query}`, 'cloudevents.json', role);

  it('tails a selection as text frames, and publishes', async () => {
    const { url, broker } = await serving();
    await publish(broker, [event('old')]);
    const { socket, received } = await plain(url, "?pattern=Order.{created,paid}&pattern=Pay.%2B&where=id<>'4'");
    const first = once(socket, 'message');
    for (const [id, type] of ['Order.created', 'User.created', 'Pay.taken', 'Order.paid', 'Order.paid'].entries())
      socket.send(JSON.stringify(cloudEvent(id + 1, { type })));
    await expect.poll(() => received.map(({ id }) => id)).toEqual(['1', '3', '5']);
    const [message, isBinary] = await first;
    expect([`${message}`, isBinary, socket.protocol]).toEqual([
      (await read(broker))[1].json,
      false,
      'cloudevents.json',
    ]);
  });

  it('is refused a filter that misnames a field', async () => {
    const { url, broker } = await serving();
    await publish(broker, [event('old')]);
    await expect(plain(url, "?pattern=Order.%23&where=n='old'")).rejects.toThrow('400');
    await expect(plain(url, '?where=1<data.n<9')).rejects.toThrow('400');
  });

  it('has what came before a bad event stored, and is told which one it was', async () => {
    const { url, broker } = await serving();
    const { socket, closed } = await plain(url);
    for (const sent of [cloudEvent(1), cloudEvent(2), cloudEvent(3, { time: '注'.repeat(80) }), cloudEvent(4)])
      socket.send(JSON.stringify(sent));
    expect(await closed).toEqual({ code: 1007, reason: expect.stringMatching(/^Event 3: "time"/) });
    expect(await readIds(broker)).toEqual(['1', '2']);
  });

  it('has everything stored that it sent before closing', async () => {
    const { url, broker, declare } = await serving();
    await declare({ 'Order.*': { public: true } });
    const { socket, received } = await plain(url, '', 'publish');
    for (const id of idsTo(5000)) socket.send(JSON.stringify(cloudEvent(id)));
    socket.close();
    await expect.poll(() => readIds(broker)).toEqual(idsTo(5000));
    expect(received).toEqual([]);
  });

  it("is held to its key's role, and refused a bad selection", async () => {
    const { url } = await serving();
    await expect(plain(url, '?pattern=*', 'publish')).rejects.toThrow('403');
    for (const query of ['?pattern=Ord*', '?patern=A.b', '?from=99'])
      await expect(plain(url, query)).rejects.toThrow('400');
    const { socket, closed } = await plain(url, '', 'read');
    socket.send(JSON.stringify(cloudEvent(1)));
    expect(await closed).toMatchObject({ code: 1008 });
  });

  it('falls behind when it stops reading, and loses nothing', async () => {
    const counted = await countingBroker();
    const { url, broker, as } = await serving({ broker: counted.broker });
    const { socket, received } = await plain(url);
    socket.pause();
    await fill(broker, 60, { data: 'x'.repeat(1e6) });
    const other = await as('read');
    for (let call = 0; call < 200; call++) await other.reader.head();
    expect(counted.pages).toBeLessThan(40);
    socket.resume();
    await expect.poll(() => received.map(({ id }) => id)).toEqual(idsTo(60));
  });
});
