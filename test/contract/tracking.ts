import { expect, it } from 'vitest';
import { PermanentError } from '../../src/core/delivery/failures.js';
import { prepareEvent } from '../../src/core/events/prepare.js';
import { compactJson } from '../../src/core/json/compact.js';
import { publish } from '../../src/core/publishing/publish.js';
import { request } from '../../src/core/publishing/request.js';
import { drained, event, failPending, idsTo, subscribe, testSignal, work } from '../support/broker.js';
import type { FreshBroker } from './fresh-broker.js';

export function trackingContract(fresh: FreshBroker) {
  const ask = (broker, options = {}, draft = {}) =>
    request(broker, { type: 'Price.quote', ...draft }, options, testSignal());

  it('finds events by id, correlation and cause', async () => {
    const broker = await fresh();
    await publish(broker, [
      event(1, { correlationId: 'flow' }),
      event(2, { correlationId: 'flow', causationId: '1' }),
      event(3, { causationId: '2' }),
    ]);
    const find = async (attribute, values, count = 10) =>
      (await broker.tracking.find(attribute, values, count)).map(({ json }) => JSON.parse(json).id);
    expect(await find('id', ['3', '1', 'none'])).toEqual(['1', '3']);
    expect(await find('correlationid', ['flow'])).toEqual(['1', '2']);
    expect(await find('causationid', ['1', '2'], 1)).toEqual(['2']);
  });

  it('finds an attribute that is a number as it reads', async () => {
    const broker = await fresh();
    await publish(broker, [prepareEvent(compactJson('{"type":"A","correlationid":7.0}'))]);
    expect(await broker.tracking.find('correlationid', ['7'], 10)).toHaveLength(1);
  });

  it('tells of the dead letters of many events at once', async () => {
    const broker = await fresh();
    await subscribe(broker, 'odd', { where: 'data.n % 2 = 1' });
    const stored = await publish(
      broker,
      idsTo(40).map((n) => event(n, { data: { n: Number(n) } })),
    );
    await failPending(broker, 'odd', ({ stored: { id } }) => `failed ${id}`);
    const journeys = await broker.tracking.journeys(stored.slice(0, 30).map(({ position }) => position));
    expect(
      journeys.map(({ handled }) => handled.map(({ state, failures }) => `${state}: ${failures[0].error}`)),
    ).toEqual(idsTo(30).map((n) => (Number(n) % 2 ? [`dead: failed ${n}`] : [])));
  });

  it('tells what each subscription did with an event', async () => {
    const broker = await fresh();
    for (const name of ['dead', 'passed', 'pending', 'retrying'])
      await subscribe(broker, name, { settings: { initialDelayMs: 250_000 } });
    await subscribe(broker, 'unrelated', { patterns: ['User.*'] });
    const [{ position }] = await publish(broker, [event(1)]);
    await subscribe(broker, 'skipped');
    await failPending(broker, 'dead');
    await work(broker, 'passed');
    await work(broker, 'retrying', () => Promise.reject(new Error('later')));
    await drained(broker, 'passed');
    const states = ['dead', 'passed', 'pending', 'retrying', 'skipped'].map((state) => ({
      subscription: state,
      state,
    }));
    await expect.poll(() => broker.tracking.journeys([position])).toMatchObject([{ handled: states }]);
  });

  it('answers a request with the first value that a handler returns', async () => {
    const broker = await fresh();
    for (const name of ['silent', 'pricing']) await subscribe(broker, name);
    await work(broker, 'silent');
    await work(broker, 'pricing', () => ({ cents: 9007199254740993n }));
    expect(await ask(broker)).toBe('{"cents":9007199254740993}');
    await expect(ask(broker, {}, { target: 'silent' })).rejects.toThrow('without a reply');
  });

  it('fails a request that nothing matches, that times out, or whose handler fails', async () => {
    const broker = await fresh();
    await expect(ask(broker)).rejects.toThrow('No subscription matches');
    await subscribe(broker, 'pricing');
    await expect(ask(broker, { timeoutMs: 50 })).rejects.toMatchObject({ kind: 'timeout' });
    await work(broker, 'pricing', () => Promise.reject(new PermanentError('no such sku')));
    await expect(ask(broker)).rejects.toThrow('no such sku');
  });
}
