import { expect, it } from 'vitest';
import { redactUrl } from '../../src/core/broker/redact.js';
import { parseStart } from '../../src/core/reading/start.js';
import { backoffMs, resolveSettings } from '../../src/core/subscriptions/settings.js';
import { formatDuration, parseDuration } from '../../src/core/time/durations.js';
import { parseTime } from '../../src/core/time/instants.js';
import { Semaphore } from '../../src/core/time/semaphore.js';

it('reads durations, and wants a unit', () => {
  expect(['500ms', '30s', '1h30m', '5 minutes', '7d', '0', '1.5s'].map(parseDuration)).toEqual([
    500, 30_000, 5_400_000, 300_000, 604_800_000, 0, 1500,
  ]);
  for (const text of ['30', '-5s', 'soon', '5 parsecs', '', '1000y'])
    expect(() => parseDuration(text)).toThrow('not a duration');
  expect([formatDuration(5_400_250), formatDuration(5_405_000, 2)]).toEqual(['1h30m250ms', '1h30m']);
});

it('reads a time in any ISO spelling, and refuses one that is ambiguous or does not exist', () => {
  const spellings = [
    '2027-01-02T03:00:00Z',
    '2027-01-02 03:00',
    '2027-01-02t04:00:00.000+01:00',
    '2027-01-02T04:00+0100',
    '2027-01-02T04:00+01',
    '2h',
    '2 hours ago',
  ];
  expect(new Set(spellings.map((text) => parseTime(text, Date.UTC(2027, 0, 2, 5))))).toEqual(
    new Set([Date.UTC(2027, 0, 2, 3)]),
  );
  for (const text of ['01/02/2027', '2027-02-30', '1700000000']) expect(() => parseTime(text)).toThrow('not a time');
});

it('tells positions from times', () => {
  expect(['0', '15', '1700000000000-0', '2027-01-02'].map(parseStart)).toEqual([
    { after: '0' },
    { after: '15' },
    { after: '1700000000000-0' },
    { time: Date.UTC(2027, 0, 2) },
  ]);
});

it('backs off up to the longest delay', () => {
  const waits = (backoff) =>
    [1, 2, 3, 4, 5000].map((failures) => backoffMs(resolveSettings({ code: { backoff } }), failures) / 1000);
  expect([waits('exponential'), waits('linear')]).toEqual([
    [1, 2, 4, 8, 300],
    [1, 2, 3, 4, 300],
  ]);
});

it.each([
  ['nats://user:p@ss/w#rd@host:4222', 'nats://user:***@host:4222'],
  ['nats://s3cret@host', 'nats://***@host'],
  ['redis://:s3cret@host/0?deadAfter=3', 'redis://:***@host/0?deadAfter=3'],
  ['ws://host?apiKey=s3cret&stream=A', 'ws://host?apiKey=***&stream=A'],
])('hides the secret in %s', (url, shown) => expect(redactUrl(url)).toBe(shown));

it('lets so many through a semaphore, in order, and passes over one that gives up', async () => {
  const semaphore = new Semaphore(2);
  const [first, second] = [semaphore.tryAcquire(), semaphore.tryAcquire()];
  const quitting = new AbortController();
  const through = [];
  const waits = [quitting.signal, undefined, undefined].map((signal, index) =>
    semaphore.acquire(signal).then((end) => through.push(index) && end),
  );
  quitting.abort();
  (await waits[0])();
  first();
  first();
  await waits[1];
  expect([through, semaphore.tryAcquire()]).toEqual([[0, 1], undefined]);
  second();
  (await waits[2])();
  expect(semaphore.tryAcquire()).toBeDefined();
});
