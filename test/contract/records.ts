import { expect, it } from 'vitest';
import { drained, fill, subscribe, work } from '../support/broker.js';
import type { FreshBroker } from './fresh-broker.js';

export function recordsContract(fresh: FreshBroker) {
  it('lets one of two writers at a revision win', async () => {
    const { records } = await fresh();
    const write = (value, ifRevision) => records.write({ space: 's', key: 'k', value, ifRevision });
    expect((await Promise.all([write('a', 0), write('b', 0)])).sort()).toEqual([false, true]);
    const { revision } = await records.get('s', 'k');
    expect([await write(null, revision), await write('c', revision), await records.get('s', 'k')]).toEqual([
      true,
      false,
      undefined,
    ]);
  });

  it('lists a space in key order, either way, a page at a time', async () => {
    const { records } = await fresh();
    for (const key of ['b.*', 'c 注', 'a']) await records.write({ space: 'x/y', key, value: key });
    await records.write({ space: 'x', key: 'other', value: '' });
    const list = async (query, count) => (await records.list('x/y', query, count)).map(({ value }) => value);
    expect([await list({}, 2), await list({ after: 'b.*' }, 2)]).toEqual([['a', 'b.*'], ['c 注']]);
    expect(await list({ descending: true, after: 'c 注' }, 5)).toEqual(['b.*', 'a']);
  });

  it("commits a handler's records with its success, and empties them with a seek", async () => {
    const broker = await fresh();
    await subscribe(broker, 's', { settings: { ordered: true } });
    await fill(broker, 3);
    const { worker } = await work(broker, 's', (attempt) => {
      attempt.writes = [{ space: 'docs', key: 'last', value: attempt.stored.id }];
    });
    await drained(broker, 's');
    await worker.stop();
    expect(await broker.records.get('docs', 'last')).toMatchObject({ value: '3' });
    await broker.subscriptions.seek('s', 'beginning', 'docs');
    expect(await broker.records.list('docs', {}, 5)).toEqual([]);
  });
}
