import { describe, expect, it } from 'vitest';
import { StoredEvent } from '../../src/core/events/stored-event.js';
import { saveSchedule, scheduleOf } from '../../src/core/schedules/change.js';
import { fireDue } from '../../src/core/schedules/fire.js';
import { foldingTicks } from '../../src/core/schedules/fold.js';
import { drained, gate, open, read, subscribe, testSignal, work } from '../support/broker.js';
import { FULL_BROKERS } from '../support/brokers.js';
import { evt, json, ok } from '../support/cli.js';
import { writeInHome } from '../support/files.js';
import { client } from '../support/sdk-client.js';

const THIS_YEAR = new Date().getUTCFullYear();
const newYear = (year: number) => Date.UTC(year, 0, 1);
const yearsOf = (ids: string[]) => ids.map((id) => Number(/@(\d+)/.exec(id)?.[1]));

/** Saves a yearly schedule, and returns a function that fires its ticks. */
async function yearly(broker, draft = {}) {
  const then = newYear(2001) - 1;
  await saveSchedule(broker, scheduleOf({ name: 's', schedule: 'yearly', origin: 'code', ...draft }, then), then);
  return async (...years: number[]) => {
    for (const year of years)
      await fireDue(broker, { now: newYear(year), handles: ['s'], onProblem: expect.unreachable });
  };
}

describe.each(FULL_BROKERS)('missed ticks on %s', (_, freshUrl) => {
  it('fold into the latest while every() is busy', async () => {
    const url = await freshUrl();
    const broker = await open(url);
    const { every } = client({ url });
    const busy = gate();
    const ticks: string[] = [];
    every('1 second', ({ scheduledAt }) => ticks.push(scheduledAt) && busy.opened, { name: 'slow' });
    await expect.poll(async () => (await read(broker)).length).toBeGreaterThan(2);
    const latest = JSON.parse((await read(broker)).at(-1).json).time;
    busy.open();
    await expect.poll(() => ticks.length).toBeGreaterThan(1);
    expect(Date.parse(ticks[1])).toBeGreaterThanOrEqual(Date.parse(latest));
  });

  it('fold for a subscription that is behind, and for no other', async () => {
    const broker = await open(await freshUrl());
    await subscribe(broker, 'prompt');
    await subscribe(broker, 'late');
    await subscribe(broker, 'picky', { where: "time < '2102-06-01T00:00:00Z'" });
    // These ticks are in the future, so that only the test fires them.
    const fire = await yearly(broker, { origin: 'file', schedule: '0 0 0 1 1 * 2101-2104' });
    const prompt = await work(broker, 'prompt');
    for (const year of [2101, 2102, 2103, 2104]) {
      await fire(year);
      await drained(broker, 'prompt');
    }
    const [late, picky] = [await work(broker, 'late'), await work(broker, 'picky')];
    await Promise.all(['late', 'picky'].map((name) => drained(broker, name)));
    expect(yearsOf(prompt.seen)).toEqual([2101, 2102, 2103, 2104]);
    expect(yearsOf(late.seen)).toEqual([2104]);
    expect(yearsOf(picky.seen)).toContain(2102);
  });

  it('all run with catchUp, including those of an outage', async () => {
    const url = await freshUrl();
    await yearly(await open(url), { catchUp: true });
    const years: number[] = [];
    client({ url }).every('yearly', ({ scheduledAt }) => void years.push(Number.parseInt(scheduledAt, 10)), {
      name: 's',
      catchUp: true,
    });
    await expect.poll(() => years).toEqual(Array.from({ length: THIS_YEAR - 2000 }, (_, index) => 2001 + index));
  });
});

describe('folding', () => {
  it('lets a tick that has failed use its retries', async () => {
    const broker = await open();
    await subscribe(broker, 's', { settings: { ordered: true, initialDelayMs: 1 } });
    const fire = await yearly(broker);
    await fire(2001);
    const { seen } = await work(broker, 's', async ({ stored, number }) => {
      if (!stored.id.includes('@2001') || number > 1) return;
      await fire(2002, 2003);
      throw new Error('once');
    });
    await expect.poll(() => yearsOf(seen)).toEqual([2001, 2001, 2003]);
  });

  it('runs the tick that it skipped to, although a later one has come', async () => {
    const broker = await open();
    await subscribe(broker, 's', { settings: { ordered: true } });
    const fire = await yearly(broker);
    await fire(2001);
    await ok('publish Other.thing --id other@0');
    await fire(2002);
    const { seen } = await work(broker, 's', ({ stored }) => stored.type === 'Other.thing' && fire(2003));
    await expect.poll(() => yearsOf(seen)).toEqual([0, 2002, 2003]);
  });

  it('does not skip to a tick that the subscription still delays', async () => {
    const broker = await open();
    await subscribe(broker, 's', { settings: { delayMs: 3_600_000 } });
    const fire = await yearly(broker);
    await fire(2001, 2101);
    const { definition } = await broker.subscriptions.get('s');
    const stored = StoredEvent.of((await read(broker))[0].json);
    const handler = foldingTicks(
      broker,
      () => definition,
      () => 'ran',
    );
    expect(await handler({ stored, lease: {}, signal: testSignal() })).toBe('ran');
  });

  it('is turned off by the flag and by the file', async () => {
    expect(await json('schedule add a daily --catch-up')).toMatchObject([{ catchUp: true }]);
    expect(await json('schedule add a daily --replace')).toMatchObject([{ catchUp: false }]);
    writeInHome('evt.yaml', 'schedules:\n  b: { schedule: daily, catchUp: true }');
    await ok('apply --yes');
    expect(await json('schedule list')).toMatchObject([{ catchUp: false }, { catchUp: true }]);
    writeInHome('evt.yaml', 'schedules:\n  b: { schedule: daily, catchUp: maybe }');
    expect((await evt('apply --yes')).stderr).toContain('line 2: "maybe" is not true or false');
  });
});
