import { describe, expect, it } from 'vitest';
import { saveSchedule, scheduleOf } from '../../src/core/schedules/change.js';
import { listSchedules } from '../../src/core/schedules/list.js';
import { resumeSubscription } from '../../src/core/subscriptions/change.js';
import { listSubscriptions } from '../../src/core/subscriptions/find.js';
import { open, read, subscribe } from '../support/broker.js';
import { evt, json, ok, start } from '../support/cli.js';
import { application, client } from '../support/sdk-client.js';

const YEARLY = '0 0 1 1 *';

/** Saves a schedule that has missed years of ticks. */
function overdue(broker, draft) {
  const then = Date.parse('2020-06-01');
  return saveSchedule(broker, scheduleOf({ schedule: YEARLY, origin: 'command', ...draft }, then), then);
}

describe('every()', () => {
  it('runs once a tick among three copies of a program', async () => {
    const startCopy = application(
      `await evt.every('every second', ({ scheduledAt }) => console.log(scheduledAt)).ready; console.error('up')`,
    );
    const copies = [startCopy(), startCopy(), startCopy()];
    await Promise.all(copies.map((copy) => copy.said('up')));
    const ticks = () => copies.flatMap(({ lines }) => lines);
    const sofar = ticks().length;
    await expect.poll(() => ticks().length).toBeGreaterThan(sofar + 1);
    await Promise.all(copies.map((copy) => copy.stop()));
    expect(new Set(ticks()).size).toBe(ticks().length);
    expect(await listSchedules(await open())).toMatchObject([{ origin: 'code', running: false }]);
  });

  it('runs once for the ticks missed while its program was down, whatever else ran', async () => {
    const broker = await open();
    await overdue(broker, { name: 'yearly', origin: 'code' });
    await overdue(broker, { name: 'plain' });
    await client().on('Other.thing', () => undefined).ready;
    await expect
      .poll(async () => (await listSchedules(broker)).map(({ lastAt }) => lastAt !== null))
      .toEqual([true, false]);
    const { every, idle } = client();
    const ticks = [];
    every(YEARLY, (tick) => void ticks.push(tick), { name: 'yearly' });
    await expect.poll(() => ticks.length).toBe(1);
    await idle();
    expect(ticks).toEqual([{ schedule: 'yearly', scheduledAt: `${new Date().getUTCFullYear()}-01-01T00:00:00.000Z` }]);
  });

  it('gives two handlers with one timing a schedule each, and none the ticks of a plain schedule', async () => {
    const broker = await open();
    const { every, idle } = client({ service: 'shop' });
    const seen = [];
    const both = [1, 2].map((n) => every(YEARLY, () => void seen.push(n)));
    await Promise.all(both.map(({ ready }) => ready));
    expect(both.map(({ name }) => name)).toEqual(['shop:0_0_1_1_*', 'shop:0_0_1_1_*:2']);
    await overdue(broker, { name: 'plain' });
    await expect.poll(() => read(broker)).toHaveLength(1);
    await idle();
    expect(seen).toEqual([]);
  });

  it('holds its tick while it is paused', async () => {
    const broker = await open();
    const ticks = [];
    const job = client().every('every second', (tick) => void ticks.push(tick), { name: 'job' });
    await job.pause();
    await job.ready;
    await expect.poll(() => listSchedules(broker)).toMatchObject([{ running: false }]);
    ticks.length = 0;
    await resumeSubscription(broker, 'job');
    await expect.poll(() => ticks.length).toBeGreaterThan(0);
  });

  it('refuses a bad schedule at once, and creates nothing', async () => {
    const { every } = client();
    expect(() => every('61 * * * *', () => undefined)).toThrow('is not a schedule');
    expect(() => every('every hour', () => undefined, { timeZone: 'Mars' })).toThrow('is not a time zone');
    expect(await listSubscriptions(await open())).toEqual([]);
  });

  it('leaves the client free to be configured again', async () => {
    const program =
      application(`const job = evt.every('every hour', () => {}); await job.ready; await job.unsubscribe();
      evt.configure({ url: 'memory:' }); await evt.send('A.b');`)();
    await program.ended;
    expect([program.code, program.stderr]).toEqual([0, '']);
  });

  it('lets the process end once it is unsubscribed', async () => {
    const program = application(
      `const job = evt.every('every hour', () => {}); await job.ready; await job.unsubscribe();`,
    )();
    await program.ended;
    expect([program.code, program.stderr]).toEqual([0, '']);
  });
});

describe('evt schedule', () => {
  const ADD = ['schedule', 'add', 'report', 'every monday at 09:00', 'Report.due', '-z', 'asia/tokyo'];

  it('adds, lists and removes, and says when nothing is running to fire', async () => {
    expect((await ok(ADD)).stdout).toMatch(/^Added report; the next Report.due is due at \S+ 09:00 Asia\/Tokyo\n$/);
    expect(await json(ADD)).toMatchObject([{ created: false, nextAt: expect.stringContaining('T00:00:00.000Z') }]);
    expect((await evt([...ADD, '--set', 'a=1'])).code).toBe(2);
    expect((await ok([...ADD, '--replace', '-d', '{"id": 9007199254740993}', '-o', 'json'])).stdout).toContain(
      '"data":{"id":9007199254740993}',
    );
    expect((await ok('schedule list')).stderr).toContain('Nothing is running to fire report');

    const broker = await open();
    await subscribe(broker, 'other');
    const worker = start('sub run other --exec true');
    await expect.poll(() => listSchedules(broker)).toMatchObject([{ running: true }]);
    expect((await ok('schedule list')).stderr).toBe('');
    await worker.stop('SIGKILL');
    expect(await json('schedule list')).toMatchObject([{ running: false }]);
    await ok('schedule remove report');
    expect((await evt('schedule remove report')).code).toBe(2);
  });

  it('has a missed tick fired once by three workers, and drained with the rest', async () => {
    const broker = await open();
    await subscribe(broker, 'reports', { patterns: ['Report.due'] });
    await overdue(broker, { name: 'report', type: 'Report.due', data: '{"p":1.10}' });
    const workers = await Promise.all([1, 2, 3].map(() => json('sub run reports --exec true --drain')));
    expect(workers.map(([{ succeeded }]) => succeeded).sort()).toEqual([0, 0, 1]);
    expect(await read(broker)).toMatchObject([{ json: expect.stringContaining('"data":{"p":1.10}') }]);
  });
});
