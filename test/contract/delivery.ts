import { expect, it } from 'vitest';
import { HoldError } from '../../src/core/delivery/failures.js';
import { publish } from '../../src/core/publishing/publish.js';
import { pauseSubscription, resumeSubscription, updateSubscription } from '../../src/core/subscriptions/change.js';
import { findSubscription } from '../../src/core/subscriptions/find.js';
import { drained, event, fill, gate, idsTo, letters, subscribe, work } from '../support/broker.js';
import type { FreshBroker } from './fresh-broker.js';

const QUICK = { initialDelayMs: 5 };
const byNumber = (ids: string[]) => ids.toSorted((a, b) => Number(a) - Number(b));

export function deliveryContract(fresh: FreshBroker) {
  async function withSubscription(options = {}) {
    const broker = await fresh();
    await subscribe(broker, 's', options);
    return broker;
  }

  it('gives every subscription every event, which its workers share', async () => {
    const broker = await withSubscription();
    await subscribe(broker, 'other', { where: 'data.n % 2 = 0' });
    const [a, b, other] = [await work(broker, 's'), await work(broker, 's'), await work(broker, 'other')];
    await fill(broker, 3000);
    await Promise.all([drained(broker, 's'), drained(broker, 'other')]);
    expect(byNumber([...a.seen, ...b.seen])).toEqual(idsTo(3000));
    expect(byNumber(other.seen)).toEqual(idsTo(3000).filter((id) => Number(id) % 2 === 0));
    expect(await findSubscription(broker, 's')).toMatchObject({ workers: 2, inFlight: 0 });
  });

  it('retries with backoff, then keeps each error in a dead letter', async () => {
    const broker = await withSubscription({ settings: { initialDelayMs: 60 } });
    await work(broker, 's', ({ number }) => Promise.reject(new Error(`try ${number}`)));
    await fill(broker, 1);
    await drained(broker, 's');
    const [letter] = await letters(broker);
    expect(letter).toMatchObject({ subscription: 's', error: 'try 3', attempts: 3 });
    const [first, second, third] = letter.rounds[0].failures;
    expect([first.error, second.error, first.stack]).toEqual([
      'try 1',
      'try 2',
      expect.stringContaining('delivery.ts'),
    ]);
    expect(second.at - first.at).toBeGreaterThanOrEqual(59);
    expect(third.at - second.at).toBeGreaterThanOrEqual(119);
  });

  it('lets later events pass a great many waiting retries', async () => {
    const broker = await withSubscription({ settings: { initialDelayMs: 3_600_000, maxDelayMs: 3_600_000 } });
    const { seen } = await work(broker, 's', ({ stored }) => (stored.id === 'last' ? undefined : Promise.reject('no')));
    await fill(broker, 1200);
    await publish(broker, [event('last')]);
    await expect.poll(() => seen.length).toBe(1201);
    await expect.poll(() => findSubscription(broker, 's')).toMatchObject({ pending: 1200, inFlight: 0 });
  });

  it('aborts a handler at its timeout and ignores its late result', async () => {
    const broker = await withSubscription({ settings: { timeoutMs: 50, maxAttempts: 1 } });
    await work(broker, 's', ({ signal }) => new Promise((resolve) => signal.addEventListener('abort', resolve)));
    await fill(broker, 1);
    await drained(broker, 's');
    expect(await letters(broker)).toMatchObject([{ error: 'Timed out after 50ms' }]);
  });

  it('runs as many handlers at once as the concurrency allows, and follows a change', async () => {
    const broker = await withSubscription({ settings: { concurrency: 3 } });
    await fill(broker, 10);
    const { open, opened } = gate();
    const { seen } = await work(broker, 's', () => opened);
    await expect.poll(() => findSubscription(broker, 's')).toMatchObject({ inFlight: 3 });
    await expect.poll(() => seen.length).toBe(3);
    await updateSubscription(broker, 's', { set: { concurrency: 5 } });
    await expect.poll(() => seen.length).toBe(5);
    open();
    await drained(broker, 's');
    expect(byNumber(seen)).toEqual(idsTo(10));
  });

  it('keeps order across workers: a retry holds back what follows, and a dead letter does not', async () => {
    const broker = await withSubscription({ settings: { ...QUICK, ordered: true } });
    const order = [];
    const handler = async ({ stored: { id }, number }) => {
      order.push(id);
      await new Promise(setImmediate);
      if ((id === '20' && number === 1) || id === '40') throw new Error('no');
    };
    await work(broker, 's', handler);
    await work(broker, 's', handler);
    await fill(broker, 60);
    await drained(broker, 's');
    expect(order).toEqual(byNumber([...idsTo(60), '20', '40', '40']));
  });

  it('holds events while paused, and loses none', async () => {
    const broker = await withSubscription();
    const { worker, seen } = await work(broker, 's');
    await subscribe(broker, 'witness');
    await work(broker, 'witness');
    await pauseSubscription(broker, 's', { reason: 'why not' });
    await expect.poll(() => worker.state.pause).toMatchObject({ reason: 'why not' });
    await fill(broker, 5);
    await drained(broker, 'witness');
    expect([seen, (await findSubscription(broker, 's')).pending]).toEqual([[], 5]);
    await resumeSubscription(broker, 's');
    await expect.poll(() => byNumber(seen)).toEqual(idsTo(5));
  });

  it('ends a timed pause by itself', async () => {
    const broker = await withSubscription();
    const { until } = await pauseSubscription(broker, 's', { forMs: 300 });
    await fill(broker, 1);
    const times = [];
    await work(broker, 's', () => void times.push(Date.now()));
    await drained(broker, 's');
    expect(times[0]).toBeGreaterThanOrEqual(until);
    expect((await findSubscription(broker, 's')).pause).toBeUndefined();
  });

  it('finishes what is in flight when it stops, and hands back the rest untried', async () => {
    const broker = await withSubscription({ settings: { concurrency: 2 } });
    await fill(broker, 6);
    const { open, opened } = gate();
    const first = await work(broker, 's', () => opened);
    await expect.poll(() => first.seen.length).toBe(2);
    const stopping = first.worker.stop();
    open();
    await stopping;
    const attempts = [];
    const second = await work(broker, 's', ({ number }) => void attempts.push(number));
    await drained(broker, 's');
    expect([byNumber([...first.seen, ...second.seen]), attempts]).toEqual([idsTo(6), [1, 1, 1, 1]]);
  });

  it('delivers by priority, and in order within a level', async () => {
    const broker = await withSubscription({ settings: { strategy: 'priority', concurrency: 1 } });
    const levels = ['bulk', undefined, 'critical', 'low', 'high', 'critical', 'normal'];
    await publish(
      broker,
      levels.map((priority, id) => event(id, { priority })),
    );
    const { seen } = await work(broker, 's');
    await drained(broker, 's');
    expect(seen.join('')).toBe('2541630');
  });

  it('lets later events pass a delayed one', async () => {
    const broker = await withSubscription({ settings: { ordered: true } });
    const times = {};
    await work(broker, 's', ({ stored }) => void Object.assign(times, { [stored.id]: Date.now() }));
    const before = Date.now();
    await publish(broker, [event('never', { delayMs: 3_600_000 }), event('soon', { delayMs: 300 }), event('now')]);
    await expect.poll(() => Object.keys(times).sort()).toEqual(['now', 'soon']);
    expect(times.soon - before).toBeGreaterThanOrEqual(300);
    await expect.poll(() => findSubscription(broker, 's')).toMatchObject({ pending: 1 });
  });

  it("holds each event for the subscription's delay", async () => {
    const broker = await withSubscription({ settings: { delayMs: 300 } });
    const times = [];
    await work(broker, 's', () => void times.push(Date.now()));
    const before = Date.now();
    await fill(broker, 1);
    await drained(broker, 's');
    expect(times[0] - before).toBeGreaterThanOrEqual(299);
  });

  it('gives a targeted event to its subscription alone, and filters by sender', async () => {
    const broker = await withSubscription();
    await subscribe(broker, 'shop', { source: '/shop' });
    const [s, shop] = [await work(broker, 's'), await work(broker, 'shop')];
    await publish(broker, [event(1, { target: 'shop', source: '/shop' }), event(2), event(3, { source: '/shop' })]);
    await Promise.all([drained(broker, 's'), drained(broker, 'shop')]);
    expect([s.seen.sort(), shop.seen.sort()]).toEqual([
      ['2', '3'],
      ['1', '3'],
    ]);
  });

  it('leaves pending what a worker was not written for, until one comes that was', async () => {
    const broker = await withSubscription();
    await publish(broker, [event(1, { type: 'Old.a' }), event(2, { type: 'New.a' })]);
    const fresh = await work(broker, 's', undefined, { accepts: { patterns: ['New.*'] } });
    await expect.poll(() => findSubscription(broker, 's')).toMatchObject({ pending: 1, inFlight: 0 });
    const old = await work(broker, 's', undefined, { accepts: { patterns: ['Old.*'] } });
    await drained(broker, 's');
    expect([fresh.seen, old.seen]).toEqual([['2'], ['1']]);
  });

  it("spends no attempt while a handler's target is down", async () => {
    const broker = await withSubscription({ settings: { maxAttempts: 1 } });
    const attempts = [];
    await work(broker, 's', ({ number }) =>
      attempts.push(number) < 3 ? Promise.reject(new HoldError('down', 10)) : undefined,
    );
    await fill(broker, 1);
    await drained(broker, 's');
    expect([attempts, await letters(broker)]).toEqual([[1, 1, 1], []]);
  });

  it('makes a dead letter of the end of a loop, without running it', async () => {
    const broker = await withSubscription();
    const { seen } = await work(broker, 's');
    await publish(broker, [event('deep', { depth: 999 }), event('loop', { depth: 1000 })]);
    await drained(broker, 's');
    expect([seen, await letters(broker)]).toMatchObject([['deep'], [{ error: expect.stringContaining('Loop') }]]);
  });
}
