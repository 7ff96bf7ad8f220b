import { expect, it } from 'vitest';
import { readOnly } from '../../src/core/broker/read-only.js';
import { readAudit } from '../../src/core/operations/audit.js';
import { publish } from '../../src/core/publishing/publish.js';
import {
  deleteSubscription,
  pauseSubscription,
  resumeSubscription,
  updateSubscription,
} from '../../src/core/subscriptions/change.js';
import { findSubscription, listSubscriptions } from '../../src/core/subscriptions/find.js';
import { planSeek, runSeek } from '../../src/core/subscriptions/seek.js';
import { drained, event, failPending, fill, letters, read, subscribe, work } from '../support/broker.js';
import type { FreshBroker } from './fresh-broker.js';

export function subscriptionContract(fresh: FreshBroker) {
  it('begins at the end unless told otherwise, and counts only what matches', async () => {
    const broker = await fresh();
    await fill(broker, 3);
    await subscribe(broker, 'late', { patterns: ['Order.*'] });
    await subscribe(broker, 'early', { patterns: ['Order.*'], from: 'beginning' });
    await publish(broker, [event(4), event(5, { type: 'User.created' })]);
    expect(await listSubscriptions(broker)).toMatchObject([
      { name: 'early', pending: 4, inFlight: 0, dead: 0, workers: 0 },
      { name: 'late', pending: 1, patterns: ['Order.*'] },
    ]);
  });

  it('counts a small filtered backlog exactly', async () => {
    const broker = await fresh();
    await subscribe(broker, 'big', { where: 'data.n > 7' });
    await fill(broker, 10);
    expect(await findSubscription(broker, 'big')).toMatchObject({ pending: 3, pendingExact: true });
  });

  it('takes any legal name, and tells similar ones apart', async () => {
    const broker = await fresh();
    const names = ['shop:Order.*', 'shop:Order.>', 'a/b c', '請求', 'A', 'a'];
    for (const name of names) await subscribe(broker, name);
    expect((await listSubscriptions(broker)).map(({ name }) => name)).toEqual(names.toSorted());
  });

  it('lets the same subscription be created twice, but not another under its name', async () => {
    const broker = await fresh();
    const results = [await subscribe(broker, 'billing'), await subscribe(broker, 'billing')];
    expect(results).toMatchObject([{ created: true }, { created: false }]);
    await expect(subscribe(broker, 'billing', { patterns: ['A.b'] })).rejects.toThrow('exists');
  });

  it('applies new patterns from the end of the log, and keeps what was pending', async () => {
    const broker = await fresh();
    await subscribe(broker, 's', { patterns: ['Old.*'], settings: { ordered: true } });
    await publish(broker, [event(1, { type: 'Old.a' }), event(2, { type: 'New.a' })]);
    await updateSubscription(broker, 's', { selection: { patterns: ['New.*'] } });
    await publish(broker, [event(3, { type: 'Old.a' }), event(4, { type: 'New.a' })]);
    const { seen } = await work(broker, 's');
    await drained(broker, 's');
    expect(seen).toEqual(['1', '4']);
  });

  it('seeks back and forward, saying how many first, and keeps dead letters', async () => {
    const broker = await fresh();
    await subscribe(broker, 's', { settings: { ordered: true } });
    await fill(broker, 4);
    await failPending(broker, 's');
    const back = await planSeek(broker, 's', { after: (await read(broker))[1].position });
    expect(back).toMatchObject({ replayed: 2, skipped: 0 });
    await runSeek(broker, back);
    const forward = await planSeek(broker, 's', 'end');
    expect(forward).toMatchObject({ replayed: 0, skipped: 2 });
    await publish(broker, [event('after the preview')]);
    await runSeek(broker, forward);
    const { seen } = await work(broker, 's');
    await drained(broker, 's');
    expect(seen).toEqual(['after the preview']);
    await runSeek(broker, await planSeek(broker, 's', 'beginning'));
    await expect.poll(() => seen.slice(1)).toEqual(['1', '2', '3', '4', 'after the preview']);
    expect(await letters(broker)).toHaveLength(4);
  });

  it('stops its workers when it is deleted, and keeps its dead letters', async () => {
    const broker = await fresh();
    await subscribe(broker, 's');
    await fill(broker, 1);
    await failPending(broker, 's');
    const { worker } = await work(broker, 's');
    await deleteSubscription(broker, 's');
    await expect(worker.ended).rejects.toThrow('was deleted');
    expect(await listSubscriptions(broker)).toEqual([]);
    expect(await letters(broker, { name: 's' })).toHaveLength(1);
  });

  it("records each operator's change, newest first", async () => {
    const broker = await fresh();
    await subscribe(broker, 's');
    await pauseSubscription(broker, 's', { reason: 'gateway down' });
    await resumeSubscription(broker, 's');
    const entries = [];
    for await (const entry of readAudit(broker)) entries.push(entry);
    expect(entries).toMatchObject([
      { action: 'sub resume', resource: 's', outcome: 'done' },
      { action: 'sub pause', reason: 'gateway down' },
      { action: 'sub create' },
    ]);
  });

  it('refuses every write when read-only', async () => {
    const broker = await fresh();
    await subscribe(broker, 's');
    const guarded = readOnly(broker);
    const writes = [
      () => fill(guarded, 1),
      () => subscribe(guarded, 't'),
      () => pauseSubscription(guarded, 's'),
      () => deleteSubscription(guarded, 's'),
      () => work(guarded, 's'),
    ];
    for (const write of writes) await expect(write()).rejects.toMatchObject({ kind: 'denied' });
    expect(await listSubscriptions(guarded)).toMatchObject([{ name: 's', pending: 0 }]);
  });
}
