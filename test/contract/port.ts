import { expect, it } from 'vitest';
import { runReplay } from '../../src/core/dead-letters/move.js';
import { planLetters } from '../../src/core/dead-letters/plan.js';
import { eventsOf } from '../../src/core/events/stored-event.js';
import { publish } from '../../src/core/publishing/publish.js';
import { pauseSubscription, resumeSubscription } from '../../src/core/subscriptions/change.js';
import { findSubscription } from '../../src/core/subscriptions/find.js';
import { planSeek, runSeek } from '../../src/core/subscriptions/seek.js';
import { event, fill, idsTo, subscribe, testSignal, work } from '../support/broker.js';
import type { FreshBroker } from './fresh-broker.js';

const worker = (id: string) => ({ id, subscription: 's', accepts: '', host: 'elsewhere', pid: 1, startedAt: 0 });
const idsOf = (lease) => eventsOf(lease.lines).map(({ id }) => id);

export function portContract(fresh: FreshBroker) {
  async function withEvents(count: number, settings = {}) {
    const broker = await fresh();
    await subscribe(broker, 's', { settings });
    await fill(broker, count);
    const claim = (id: string, most: number, signal = testSignal()) =>
      broker.delivery.claim(worker(id), { count: most, bytes: 1e6 }, signal);
    return { broker, delivery: broker.delivery, claim };
  }

  it('gives each event to one worker, and settles a lease in parts', async () => {
    const { broker, delivery, claim } = await withEvents(3);
    const [first, second] = [await claim('a', 2), await claim('b', 2)];
    expect([idsOf(first), idsOf(second)]).toEqual([['1', '2'], ['3']]);
    for (let again = 0; again < 2; again++)
      expect(await delivery.settle(first.token, [{ index: 1, kind: 'done' }])).toBe('ok');
    await expect.poll(() => findSubscription(broker, 's')).toMatchObject({ pending: 2, inFlight: 2 });
  });

  it('wakes an idle worker among many for its own event, a replay, a retry and a resume', async () => {
    const broker = await fresh();
    const names = idsTo(40).map((n) => `s${n}`);
    const workers = await Promise.all(
      names.map(async (name) => {
        await subscribe(broker, name, { patterns: [`${name}.*`], settings: { maxAttempts: 2, initialDelayMs: 1 } });
        return work(broker, name, ({ stored }) => (stored.id === 'bad' ? Promise.reject(new Error('no')) : undefined));
      }),
    );
    const seenBy = (n: number) => expect.poll(() => workers[n - 1].seen);
    await publish(broker, [event('one', { type: 's7.a' }), event('bad', { type: 's8.a' })]);
    await seenBy(7).toEqual(['one']);
    await expect.poll(() => findSubscription(broker, 's8')).toMatchObject({ dead: 1 });
    await runReplay(broker, await planLetters(broker, {}, testSignal()), {}, testSignal());
    await seenBy(8).toEqual(Array(4).fill('bad'));
    await pauseSubscription(broker, 's9');
    await publish(broker, [event('held', { type: 's9.a' })]);
    await resumeSubscription(broker, 's9');
    await seenBy(9).toEqual(['held']);

    await publish(
      broker,
      idsTo(3000).map((n) => event(n, { type: `${names[Number(n) % 40]}.b` })),
    );
    await expect.poll(() => workers.flatMap(({ seen }) => seen).length).toBe(3006);
    expect(workers[0].seen.map(Number).sort((a, b) => a - b)).toEqual(idsTo(75).map((n) => 40 * Number(n)));
  });

  it('ends a waiting claim on abort', async () => {
    const { claim } = await withEvents(0);
    const controller = new AbortController();
    const claiming = claim('a', 1, controller.signal);
    controller.abort();
    expect(await claiming).toBeUndefined();
  });

  it('hands back what a leaving worker holds, at no cost', async () => {
    const { delivery, claim } = await withEvents(1);
    await claim('a', 1);
    await delivery.leave(worker('a'));
    const lease = await claim('b', 1);
    expect([idsOf(lease), lease.notes[0]?.failures ?? [], Boolean(lease.notes[0]?.suspect)]).toEqual([
      ['1'],
      [],
      false,
    ]);
  });

  it("gives a silent worker's events to another as suspects, and ignores its late settle", async () => {
    const { broker, delivery, claim } = await withEvents(1, { timeoutMs: 100 });
    const first = await claim('a', 1);
    const failures = [{ at: 1, error: 'died' }];
    await delivery.settle(first.token, [{ index: 0, kind: 'started', failures }]);
    const second = await claim('b', 1);
    expect(second.notes[0]).toMatchObject({ suspect: true, failures });
    const write = { space: 'x', key: 'k', value: 'late' };
    expect(await delivery.settle(first.token, [{ index: 0, kind: 'done' }], [write])).toBe('lost');
    expect((await delivery.renew(worker('a'), [first.token])).lost).toEqual([first.token]);
    expect(await broker.records.get('x', 'k')).toBeUndefined();
    expect(await findSubscription(broker, 's')).toMatchObject({ pending: 1 });
  });

  it('voids leases on a seek', async () => {
    const { broker, delivery, claim } = await withEvents(1);
    const lease = await claim('a', 1);
    await runSeek(broker, await planSeek(broker, 's', 'beginning'));
    expect(await delivery.settle(lease.token, [{ index: 0, kind: 'done' }])).toBe('lost');
    expect(idsOf(await claim('a', 1))).toEqual(['1']);
  });
}
