import { readdirSync, statSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { runReplay } from '../../src/core/dead-letters/move.js';
import { planPrune, runPrune } from '../../src/core/operations/prune.js';
import { publish } from '../../src/core/publishing/publish.js';
import { listTypes } from '../../src/core/reading/types.js';
import { findSubscription } from '../../src/core/subscriptions/find.js';
import {
  drained,
  event,
  failPending,
  fill,
  gate,
  idsTo,
  letters,
  open,
  readIds,
  subscribe,
  testSignal,
  work,
} from '../support/broker.js';
import { evt, json, ok, start } from '../support/cli.js';
import { planned, withDead } from '../support/dead-letters.js';
import { inHome } from '../support/files.js';

const plan = (broker, request = {}) =>
  planPrune(broker, { before: Date.now() + 1000, patterns: ['*'], streams: [], ...request }, undefined, testSignal());
const prune = async (broker, request = {}) => runPrune(broker, await plan(broker, request), {}, testSignal());

describe('prune', () => {
  it('leaves holes that reading passes over, and tells a reader who resumes before one', async () => {
    const broker = await open();
    await publish(
      broker,
      idsTo(6).map((id) => event(id, { type: '46'.includes(id) ? 'Noise.made' : 'Order.created' })),
    );
    await prune(broker, { patterns: ['Noise.*'] });
    expect((await json('tail --last 3 --no-follow')).map(({ id }) => id)).toEqual(['2', '3', '5']);
    expect((await ok('tail --from 3 --no-follow')).stderr).toContain('have been pruned');
    expect((await ok('tail Order.* --from 3 --no-follow')).stderr).not.toContain('pruned');
  });

  it('keeps counts right, gives no position twice, and forgets the ids', async () => {
    const broker = await open('memory:');
    await subscribe(broker, 'picky', { where: 'data.n = 2500' });
    await fill(broker, 3000);
    expect(await prune(broker)).toMatchObject({ events: 2999, kept: 1 });
    expect(await publish(broker, [event(1), event(2500)])).toMatchObject([
      { position: '3001', duplicate: false },
      { duplicate: true },
    ]);
    await subscribe(broker, 'late', { from: 'beginning' });
    expect(await findSubscription(broker, 'late')).toMatchObject({ pending: 2, pendingExact: true });
    expect(await listTypes(broker)).toMatchObject([{ count: 2 }]);
  });

  it('spares what is pending, in flight, waiting for a retry or delayed', async () => {
    const broker = await open('memory:');
    await subscribe(broker, 'idle', { patterns: ['Idle.*'] });
    await subscribe(broker, 'busy', { patterns: ['Order.*'], settings: { initialDelayMs: 60_000 } });
    await publish(broker, [
      event('pending', { type: 'Idle.a' }),
      event('done'),
      event('retrying'),
      event('running'),
      event('delayed', { delayMs: 60_000 }),
      event('unwanted', { type: 'Other.a' }),
    ]);
    await work(broker, 'busy', ({ stored: { id } }) => {
      if (id === 'retrying') throw new Error('later');
      return id === 'running' ? gate().opened : undefined;
    });
    await expect.poll(() => findSubscription(broker, 'busy')).toMatchObject({ pending: 3, inFlight: 1 });
    await prune(broker);
    expect(await readIds(broker)).toEqual(['pending', 'retrying', 'running', 'delayed']);
  });

  it('spares the events of dead letters, expired or being replayed, until they are resolved', async () => {
    const broker = await withDead(2, { url: 'memory:', settings: { dlqRetentionMs: 1 } });
    await expect.poll(() => letters(broker, { expired: true })).toHaveLength(2);
    const [{ id }] = await letters(broker, { expired: true });
    await runReplay(broker, await planned(broker, { expired: true, limit: 1 }), {}, testSignal());
    expect(await prune(broker)).toMatchObject({ events: 0, kept: 2 });
    await work(broker, 'billing');
    await drained(broker, 'billing');
    await prune(broker);
    expect([await readIds(broker), await broker.deadLetters.get(id)]).toEqual([['2'], undefined]);
  });

  it.each([[['user-1']], [['user-1', 'user-2']]])('removes only the events of the streams %j', async (streams) => {
    const broker = await open();
    const all = ['user-1', 'user-2', 'user-3'];
    await publish(broker, [event('plain'), ...all.map((stream) => event(stream, { stream }))]);
    const flags = streams.flatMap((stream) => ['--stream', stream]);
    expect(await json(['prune', ...flags, '--before', 'now', '--yes'])).toMatchObject([
      { pruned: streams.length, kept: 0 },
    ]);
    expect(await readIds(broker)).toEqual(['plain', ...all.slice(streams.length)]);
  });

  it('spares streams unless they are named, and gives no version twice', async () => {
    const broker = await open('memory:');
    await publish(broker, [event(1, { stream: 'order-1' }), event(2, { stream: 'order-2' })]);
    await prune(broker, { streams: ['order-1'] });
    expect(await readIds(broker)).toEqual(['2']);
    expect(await publish(broker, [event(3, { stream: 'order-1' })])).toMatchObject([{ streamVersion: 1 }]);
    await expect(plan(broker, { streams: ['order-9'] })).rejects.toMatchObject({ kind: 'not-found' });
  });

  it('adds no later arrival, and spares what has become needed since the preview', async () => {
    const broker = await open('memory:');
    await publish(broker, [event(1), event(2, { type: 'User.added' })]);
    const previewed = await plan(broker);
    await publish(broker, [event(3)]);
    await subscribe(broker, 'mailer', { patterns: ['User.*'], from: 'beginning' });
    await runPrune(broker, previewed, {}, testSignal());
    expect(await readIds(broker)).toEqual(['2', '3']);
  });

  it('shows and asks first, and is in the audit', async () => {
    const broker = await open();
    await fill(broker, 3);
    expect((await ok('prune --before 1h --yes')).stdout).toBe('Nothing to prune.\n');
    expect((await ok('prune --before now --dry-run --read-only')).stdout).toContain('Prune 3 events');
    const refused = await Promise.all(
      ['--yes', '--before now', '--before now --yes --read-only'].map((flags) => evt(`prune ${flags}`)),
    );
    expect([refused.map(({ code }) => code), await readIds(broker)]).toEqual([[2, 2, 3], idsTo(3)]);
    expect(await json('prune --before now --yes --reason tidy')).toMatchObject([{ selected: 3, pruned: 3, kept: 0 }]);
    expect(await json('audit')).toMatchObject([{ action: 'prune', reason: 'tidy', result: { events: 3 } }]);
  });
});

describe('backup', () => {
  it('copies a store that is being written, privately and whole', async () => {
    const broker = await withDead(3, { patterns: ['Order.*'] });
    const writer = start('publish Noise.made --count 100000 --rate 500');
    await expect.poll(() => listTypes(broker, ['Noise.*'])).toHaveLength(1);
    const [{ bytes }] = await json('backup copy.db --read-only');
    await writer.stop();
    expect(statSync(inHome('copy.db'))).toMatchObject({ size: bytes, mode: 0o100600 });
    const copy = await open(`sqlite:${inHome('copy.db')}`);
    expect(await letters(copy)).toEqual(await letters(broker));
    const ids = await readIds(copy);
    expect([ids.length > 3, ids]).toEqual([true, (await readIds(broker)).slice(0, ids.length)]);
    await publish(copy, [event('new')]);
    await failPending(copy, 'billing');
    expect(await letters(copy)).toHaveLength(4);
  });

  it('overwrites nothing, and leaves nothing behind when it cannot write', async () => {
    await fill(await open(), 1);
    const before = readdirSync(inHome());
    for (const file of ['evt.db', 'nowhere/copy.db']) expect((await evt(`backup ${file}`)).code).toBe(2);
    expect(readdirSync(inHome())).toEqual(before);
  });
});
