import { expect, it } from 'vitest';
import { evt, json, ok } from '../support/cli.js';
import { client } from '../support/sdk-client.js';

it('selects dead letters and audit entries up to a time', async () => {
  await ok('sub create s A.* --max-attempts 1');
  for (const type of ['A.early', 'A.late']) {
    await ok(['publish', type]);
    await evt('sub run s --exec false --drain');
  }
  const [early, late] = await json('dlq list --since -1h --until tomorrow');
  expect(await json(`dlq purge s --until ${early.failedAt} --yes`)).toMatchObject([{ purged: 1 }]);
  expect(await json('dlq list')).toMatchObject([{ id: late.id }]);
  expect(await json('audit --action purge')).toMatchObject([{ details: { until: early.failedAt } }]);
  expect(await json(`audit --until ${early.failedAt}`)).toMatchObject([{ action: 'sub create' }]);
});

it.each(['tail', 'dlq list', 'audit'])('%s refuses a range that holds no time', async (command) => {
  expect((await evt(`${command} --since 1h --until 2h`)).stderr).toContain('--since is later than --until');
  expect((await evt(`${command} --since 2027-01-02 --until 2027-01-02`)).stderr).toContain('give the next day');
});

it('never prunes at six minutes for 6M', async () => {
  await ok('publish A.b');
  expect(await evt('prune --before 6M --yes')).toMatchObject({ code: 2, stderr: expect.stringContaining('6mo') });
  expect(await json('prune --before 6mo --yes')).toMatchObject([{ pruned: 0 }]);
});

it('publishes the times that exports write, and compares them as instants', async () => {
  const times = ['2027-01-02 09:00:00Z', '2027-01-02T09:00:00+0000', '2027-01-02 10:00:00.000+01'];
  await ok('publish', { input: times.map((time) => JSON.stringify({ type: 'A.b', time })).join('\n') });
  const found = await json(['tail', '--no-follow', '--where', "time = '2027-01-02T09:00:00Z'"]);
  expect(found.map(({ time }) => time)).toEqual(times);
});

it.each([
  ['2027-01-02 09:00:00', 'Write "2027-01-02T09:00:00.000Z" if it is in UTC'],
  ['2027-01-02 10:00:00 +0100', 'Write "2027-01-02T09:00:00.000Z".'],
  [1798880400, 'Write "2027-01-02T09:00:00.000Z".'],
])('says how to write the event time %s', async (time, hint) => {
  const result = await evt('publish', { input: JSON.stringify({ type: 'A.b', time }) });
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining(hint) });
});

it('takes a duration as an object of units in the SDK', async () => {
  const { on, send, listen, request, every } = client();
  const options = { name: 's', timeout: { minutes: 5 }, retry: { maxDelay: 'PT2M' }, dlqRetention: { weeks: 2 } };
  await on('A.*', () => 'answer', options).ready;
  expect((await ok('sub show s -o pretty')).stdout).toMatch(/timeout +5m.*max-delay +2m.*dlq-retention +14d/s);
  expect(await request('A.asked', {}, { timeout: { seconds: 20 } })).toBe('answer');
  await every({ minutes: 90 }, () => undefined).ready;
  expect(await json('schedule list')).toMatchObject([{ schedule: 'every 1h30m' }]);
  await expect(listen('B.c', { timeout: { milliseconds: 5 } })).rejects.toThrow('Timed out after 5ms');
  await expect(send('A.b', {}, { delay: { months: 1 } as never })).rejects.toThrow('counts months');
});
