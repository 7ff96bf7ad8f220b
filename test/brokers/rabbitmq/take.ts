import { existsSync, readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { planTake, runTake } from '../../../src/core/dead-letters/take.js';
import { findSubscription } from '../../../src/core/subscriptions/find.js';
import { letters, open, subscribe, testSignal } from '../../support/broker.js';
import { evt, json, ok, start } from '../../support/cli.js';
import { inHome, writeInHome } from '../../support/files.js';
import { numbersOf, QUORUM } from '../../support/rabbitmq.js';
import { replay } from './letters.js';

export function takeTests(fresh) {
  async function inQuorum(count: number, settings = {}) {
    const rabbit = await fresh();
    await rabbit.billing({ dlq: { ...QUORUM, ...settings } });
    await rabbit.send(count, { headers: { tenant: 't' } });
    await rabbit.reject('billing', count);
    return rabbit;
  }

  it.each([{}, { 'x-delivery-limit': 2 }])('never looks into a quorum queue: %o', async (settings) => {
    const rabbit = await inQuorum(1, settings);
    const broker = await open(rabbit.url);
    for (let look = 0; look < 25; look++) await expect(letters(broker)).rejects.toThrow('quorum queue');
    await expect(replay(rabbit.url)).rejects.toThrow('quorum queue');
    await planTake(broker, 'billing');
    expect((await rabbit.drain('billing.dead')).map(({ fields }) => fields.redelivered)).toEqual([false]);
    expect(existsSync(inHome('evt.db'))).toBe(false);
  });

  it('shows taken letters with their broker and in the embedded store, apart from a namesake there', async () => {
    const rabbit = await inQuorum(4);
    const local = await open();
    await subscribe(local, 'billing');
    expect(await json(rabbit.words('dlq take --limit 3 --yes'))).toMatchObject([{ selected: 3, taken: 3 }]);
    const there = await evt(rabbit.words('dlq list billing -o json'));
    expect([there.code, there.records.length, there.stderr]).toEqual([
      1,
      3,
      expect.stringContaining('Only letters already taken'),
    ]);
    expect(await findSubscription(await open(rabbit.url), 'billing')).toMatchObject({ dead: 4 });
    expect(await json('dlq groups')).toMatchObject([{ subscription: 'billing', count: 3 }]);
    expect((await ok('dlq export')).records).toHaveLength(3);
    expect((await evt('dlq replay --verify --yes')).code).toBe(2);

    const sent = await ok(['dlq', 'replay', '--where', 'data.n = 2', '--set', 'data.n=20', '--yes']);
    expect(sent.stderr).toMatch(/at 100 a second.*sent back there/s);
    await ok(['dlq', 'purge', '--id', there.records[2].id, '--yes']);
    expect(await replay(undefined)).toMatchObject({ selected: 1, moved: 1 });
    const returned = await rabbit.drain('billing');
    expect([numbersOf(returned), returned[1].properties.headers.tenant]).toEqual([[20, 1], 't']);
    expect([await letters(local), await findSubscription(local, 'billing')]).toMatchObject([
      [],
      { pending: 0, dead: 0 },
    ]);
  });

  it('keeps no password, and borrows one from a context to send letters to their origin', async () => {
    const rabbit = await inQuorum(1);
    await rabbit.api('PUT', 'users/taker', { password: 'hunter2', tags: 'monitoring' });
    await rabbit.api('PUT', `permissions/${rabbit.vhost}/taker`, { configure: '.*', write: '.*', read: '.*' });
    await rabbit.api('DELETE', `permissions/${rabbit.vhost}/guest`);
    const url = rabbit.url.replaceAll('//', '//taker:hunter2@');
    expect((await ok(['dlq', 'take', '--yes', '--url', url])).stderr).not.toContain('hunter2');
    for (const file of ['evt.db', 'evt.db-wal'].map((name) => inHome(name)).filter(existsSync))
      expect(readFileSync(file).includes('hunter2')).toBe(false);
    expect(await evt('dlq replay --yes')).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('No password is kept'),
    });
    writeInHome('config.json', JSON.stringify({ contexts: { prod: { url } } }));
    expect(await json('dlq replay --yes')).toMatchObject([{ replayed: 1 }]);
  });

  it('hands nothing back to a quorum queue, which could drop it, and stays out of one that may be at work', async () => {
    const rabbit = await inQuorum(1, { 'x-delivery-limit': 0 });
    rabbit.channel.sendToQueue('billing.dead', Buffer.from('{"n":2}'));
    await rabbit.holds('billing.dead', 2);
    expect(await json(rabbit.words('dlq take --yes'))).toMatchObject([{ selected: 2, taken: 2 }]);
    await rabbit.queue('slow', QUORUM);
    await rabbit.queue('fast', { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'slow' }, 'Job.#');
    await rabbit.send(1, {}, 'Job.due');
    await rabbit.reject('fast', 1, 'slow');
    expect(await evt(rabbit.words('dlq take --yes'))).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('dlq=slow'),
    });
    expect((await rabbit.drain('slow')).map(({ fields }) => fields.redelivered)).toEqual([false]);
  });

  it('removes nothing that was not stored', async () => {
    const rabbit = await inQuorum(2);
    const broker = await open(rabbit.url);
    const full = { ...broker, taken: { ...broker.taken, keep: () => Promise.reject(new Error('the disk is full')) } };
    await expect(runTake(full, await planTake(broker, 'billing'), {}, testSignal())).rejects.toThrow(
      'the disk is full',
    );
    await rabbit.holds('billing.dead', 2);
  });

  it('loses nothing when it is killed midway and run again', async () => {
    const total = 5000;
    const rabbit = await inQuorum(total);
    const running = start(rabbit.words('dlq take --yes'));
    await expect.poll(() => rabbit.count('billing.dead'), { interval: 1 }).toBeLessThan(total - 200);
    await running.stop('SIGKILL');
    const local = await open();
    await expect
      .poll(async () => {
        await ok(rabbit.words('dlq take --yes'));
        return new Set((await letters(local)).map((letter) => JSON.parse(letter.json).data.n)).size;
      })
      .toBe(total);
    expect(await rabbit.count('billing.dead')).toBe(0);
  });
}
