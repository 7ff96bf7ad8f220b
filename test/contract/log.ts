import { expect, it } from 'vitest';
import { prepareEvent } from '../../src/core/events/prepare.js';
import { eventsOf } from '../../src/core/events/stored-event.js';
import { compactJson } from '../../src/core/json/compact.js';
import { publish } from '../../src/core/publishing/publish.js';
import { tail } from '../../src/core/reading/tail.js';
import { listTypes } from '../../src/core/reading/types.js';
import { event, fill, idsTo, read, readIds, testSignal } from '../support/broker.js';
import type { FreshBroker } from './fresh-broker.js';

const TYPES = [
  'Order.created',
  'Order.item.added',
  'Orders.x',
  'Order',
  'Pay.failed',
  'a b:c/d.注文.x>y',
  'Order.created',
];

export function logContract(fresh: FreshBroker) {
  it('gives an event back byte for byte', async () => {
    const broker = await fresh();
    const texts = [
      '{"type":"A.b","data":{"z":9007199254740993,"p":1.10,"2":"\\u00e9","1":[]},"specversion":"1.0","id":"1","source":"/s","time":"2027-01-01T10:00:00.123456789+05:30"}',
      '{"specversion":"1.0","id":"2","source":"/s","type":"A.b","data":null,"subject":null,"oddName":7}',
      '{"specversion":"1.0","id":"3 \\r\\n注","source":"/s","type":"A.b","data_base64":"AP8="}',
    ];
    await publish(
      broker,
      texts.map((text) => prepareEvent(compactJson(text))),
    );
    expect((await read(broker)).map(({ json }) => json)).toEqual(texts);
  });

  it('stores the same source and id once', async () => {
    const broker = await fresh();
    const [first] = await publish(broker, [event(1)]);
    const results = await publish(broker, [event(1), event(2), event(2), event(1, { source: '/other' })]);
    expect(results.map(({ duplicate }) => duplicate)).toEqual([true, false, true, false]);
    expect(results[0].position).toBe(first.position);
    expect(await readIds(broker)).toEqual(['1', '2', '1']);
  });

  it.each([
    [['Order.*'], '0 1 6'],
    [['Order.+'], '0 6'],
    [['**.failed', 'Order'], '3 4'],
    [['a b:c/d.*.x>y'], '5'],
    [['Nothing.*'], ''],
  ])('selects %j', async (patterns, ids) => {
    const broker = await fresh();
    await publish(
      broker,
      TYPES.map((type, id) => event(id, { type })),
    );
    expect((await readIds(broker, { patterns })).join(' ')).toBe(ids);
  });

  it('starts after a position, at a time, or with the last few that match', async () => {
    const broker = await fresh();
    await fill(broker, 3);
    const { receivedAt } = (await read(broker))[2];
    await expect.poll(Date.now).toBeGreaterThan(receivedAt + 2);
    await publish(broker, [event(4), event(5, { type: 'Other.x' }), event(6)]);
    const all = await read(broker);
    expect(await readIds(broker, { start: { after: all[1].position } })).toEqual(['3', '4', '5', '6']);
    expect(await readIds(broker, { start: { time: receivedAt + 1 } })).toEqual(['4', '5', '6']);
    expect(await readIds(broker, { until: receivedAt })).toEqual(['1', '2', '3']);
    expect(await readIds(broker, { last: 2, patterns: ['Order.*'] })).toEqual(['4', '6']);
    expect(await readIds(broker, { last: 2, where: 'data.n < 4' })).toEqual(['2', '3']);
    expect(await readIds(broker, { last: 99, count: 2 })).toEqual(['1', '2']);
  });

  it('runs history into live events with no gap or repeat', async () => {
    const broker = await fresh();
    const ids = idsTo(3000);
    await fill(broker, 1500);
    const pages = await tail(
      broker,
      { start: 'beginning', count: 3000, limit: { count: 100, bytes: 1e6 } },
      testSignal(),
    );
    const publishing = (async () => {
      for (let at = 1500; at < 3000; at += 50)
        await publish(
          broker,
          ids.slice(at, at + 50).map((id) => event(id)),
        );
    })();
    const seen = [];
    for await (const page of pages) seen.push(...eventsOf(page.lines).map(({ id }) => id));
    await publishing;
    expect(seen).toEqual(ids);
  });

  it('misses nothing published once it has opened, and ends on abort', async () => {
    const broker = await fresh();
    await publish(broker, [event('old')]);
    const controller = new AbortController();
    const pages = await tail(broker, {}, controller.signal);
    await publish(broker, [event('new')]);
    const seen = [];
    for await (const page of pages) {
      seen.push(...eventsOf(page.lines).map(({ id }) => id));
      controller.abort();
    }
    expect(seen).toEqual(['new']);
  });

  it('keeps pages within their limit in bytes', async () => {
    const broker = await fresh();
    await fill(broker, 20, { data: 'x'.repeat(100_000) });
    const counts = [];
    for await (const page of await tail(broker, { follow: false, limit: { count: 100, bytes: 350_000 } }, testSignal()))
      counts.push(page.count);
    expect(counts.reduce((a, b) => a + b)).toBe(20);
    expect(Math.max(...counts)).toBeLessThanOrEqual(4);
  });

  it('counts the types seen', async () => {
    const broker = await fresh();
    await publish(
      broker,
      TYPES.map((type, id) => event(id, { type })),
    );
    expect(await listTypes(broker, ['Order.*'])).toMatchObject([
      { type: 'Order.created', count: 2 },
      { type: 'Order.item.added', count: 1 },
    ]);
  });

  it('takes only a true repeat of an append for a duplicate', async () => {
    const broker = await fresh();
    const append = async (id, draft, expected?) => (await publish(broker, [event(id, draft)], expected))[0];
    await append('e1', { stream: 'z-1' }, 'none');
    await append('e2', { stream: 'z-1' }, 0);
    await append('plain', {});
    for (const expected of [undefined, 'none', 'exists', 1])
      expect(await append('e1', { stream: 'z-1' }, expected)).toMatchObject({ duplicate: true, streamVersion: 0 });
    for (const expected of [99, 0])
      await expect(append('e1', { stream: 'z-1' }, expected)).rejects.toMatchObject({ kind: 'conflict' });
    for (const expected of [undefined, 'none'])
      await expect(append('e1', { stream: 'z-2' }, expected)).rejects.toMatchObject({
        kind: 'invalid',
        message: expect.stringContaining('in stream "z-1"'),
      });
    await expect(append('e1', { stream: 'z-1', type: 'Other.thing' })).rejects.toThrow('belongs to');
    const changed = { stream: 'z-1', payload: { json: '"other"' } };
    await expect(append('e2', changed)).rejects.toThrow('which has other data');
    await expect(append('e2', changed, 0)).rejects.toMatchObject({ kind: 'conflict', facts: { actualVersion: 1 } });
    await expect(append('plain', { stream: 'z-2' })).rejects.toThrow('outside any stream');
    await expect(publish(broker, [event('e3', { stream: 'z-3' }), event('e3', { stream: 'z-4' })])).rejects.toThrow(
      'in stream "z-3"',
    );
    expect(await broker.streams.get('z-2')).toBeUndefined();
    expect(await readIds(broker, { stream: 'z-1' })).toEqual(['e1', 'e2']);
  });

  it('numbers a stream from 0 and holds appends to their expected version', async () => {
    const broker = await fresh();
    const append = async (id, expected, stream = 'order-1') =>
      (await publish(broker, [event(id, { stream })], expected))[0];
    await expect(append(1, 'exists')).rejects.toMatchObject({ kind: 'conflict', facts: { actualVersion: null } });
    expect(await append(1, 'none')).toMatchObject({ streamVersion: 0 });
    await append('other', 'none', 'orders-1');
    expect(await append(2, 0)).toMatchObject({ streamVersion: 1 });
    expect(await append(2, 0)).toMatchObject({ duplicate: true });
    await expect(append(3, 0)).rejects.toMatchObject({ kind: 'conflict', facts: { actualVersion: 1 } });
    await append(4, undefined, 'order-2');
    expect(await read(broker, { stream: 'order-1' })).toMatchObject([
      { id: '1', streamVersion: 0 },
      { id: '2', streamVersion: 1 },
    ]);
    expect(await readIds(broker, { category: 'order' })).toEqual(['1', '2', '4']);
    expect(await broker.streams.list({ category: 'order' }, 10)).toMatchObject([
      { name: 'order-1', version: 1 },
      { name: 'order-2', version: 0 },
    ]);
  });
}
