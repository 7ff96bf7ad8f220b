import { expect, it, onTestFinished, vi } from 'vitest';
import { redactUrl } from '../../src/core/broker/redact.js';
import { parseStart } from '../../src/core/reading/start.js';
import { backoffMs, resolveSettings } from '../../src/core/subscriptions/settings.js';
import { type Duration, formatDuration, parseDuration, readDuration } from '../../src/core/time/durations.js';
import { parseTime } from '../../src/core/time/instants.js';
import { Semaphore } from '../../src/core/time/semaphore.js';
import { refusal } from '../support/refusal.js';

it('reads durations, and wants a unit', () => {
  expect(['500ms', '30s', '1h30m', '5 minutes', '7d', '0', '1.5s'].map(parseDuration)).toEqual([
    500, 30_000, 5_400_000, 300_000, 604_800_000, 0, 1500,
  ]);
  for (const text of ['30', '-5s', 'soon', '5 parsecs', '', '1000y'])
    expect(() => parseDuration(text)).toThrow('not a duration');
  expect([formatDuration(5_400_250), formatDuration(5_405_000, 2)]).toEqual(['1h30m250ms', '1h30m']);
});

it('reads a time in any ISO spelling, and refuses one that does not exist', () => {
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
  for (const text of ['2027-02-30', '170000']) expect(() => parseTime(text)).toThrow('not a time');
});

it.each<[Duration, number]>([
  ['PT30S', 30_000],
  ['PT6M', 360_000],
  ['p1dt1h', 90_000_000],
  ['PT0.5S', 500],
  ['P2W', 1_209_600_000],
  ['5 MIN', 300_000],
  ['1 hour and 30 minutes', 5_400_000],
  ['an hour', 3_600_000],
  ['1y', 31_557_600_000],
  [{ minutes: 5, seconds: 1.5, hours: undefined }, 301_500],
])('reads the duration %j', (duration, expected) => expect(parseDuration(duration)).toBe(expected));

it.each<[unknown, string, string]>([
  ['6M', 'minutes or months', 'Write 6m for minutes, or 180d for months.'],
  ['1h 30 M', 'minutes or months', '30m'],
  ['1 month', 'no fixed length', '30d'],
  ['P6M', 'no fixed length', '180d'],
  [{ months: 2 }, 'no fixed length', '60d'],
  ...['P', 'PT', 'PT5Mx', 'P-1D', '1,5h'].map((text): [string, string, string] => [text, 'not a duration', 'PT5M']),
  ...[{}, null, [5], { minuets: 5 }, { minutes: '5' }, { minutes: -1 }, { M: 1 }].map(
    (units): [unknown, string, string] => [units, 'not a duration', '{ minutes: 5 }'],
  ),
])('refuses the duration %j', (duration, message, hint) => {
  expect(() => parseDuration(duration as Duration)).toThrow(refusal(message, hint));
  if (typeof duration === 'string') expect(readDuration(duration)).toBeUndefined();
});

const NOW = Date.parse('2027-03-31T12:00:00Z');

it.each([
  ['today', '2027-03-31T00:00Z'],
  ['Yesterday', '2027-03-30T00:00Z'],
  ['yesterday at 5:30 pm', '2027-03-30T17:30Z'],
  ['9am tomorrow', '2027-04-01T09:00Z'],
  ['09:00', '2027-03-31T09:00Z'],
  ['9:00:05.25', '2027-03-31T09:00:05.250Z'],
  ['12am', '2027-03-31T00:00Z'],
  ['yesterday noon', '2027-03-30T12:00Z'],
  ['13:00+02:00', '2027-03-31T11:00Z'],
  ['-1h', '2027-03-31T11:00Z'],
  ['now-1h', '2027-03-31T11:00Z'],
  ['PT1H', '2027-03-31T11:00Z'],
  ['in 5m', '2027-03-31T12:05Z'],
  ['1mo', '2027-02-28T12:00Z'],
  ['6 months ago', '2026-09-30T12:00Z'],
  ['P1M1D', '2027-02-27T12:00Z'],
  ['1700000000', '2023-11-14T22:13:20Z'],
  ['@1700000000.5', '2023-11-14T22:13:20.500Z'],
  ['1700000000123', '2023-11-14T22:13:20.123Z'],
  ['1700000000123456789', '2023-11-14T22:13:20.123Z'],
  ['2027/1/2 9:00', '2027-01-02T09:00Z'],
  ['2027-01-02 09:00:00 UTC', '2027-01-02T09:00Z'],
  ['2027-01-02 09:00 Europe/Paris', '2027-01-02T08:00Z'],
  ['2027-01-02T09:00:00 UTC', '2027-01-02T09:00Z'],
  ['2027-01-02 09:00:00.5 +0000 UTC', '2027-01-02T09:00:00.500Z'],
  ['Jan  2 09:00:00', '2027-01-02T09:00Z'],
  ['friday 17:00', '2027-03-26T17:00Z'],
  ['Wed', '2027-03-31T00:00Z'],
  ['last wednesday', '2027-03-24T00:00Z'],
  ['20270102', '2027-01-02T00:00Z'],
  ['20270102T090000Z', '2027-01-02T09:00Z'],
  ['13/02/2027', '2027-02-13T00:00Z'],
  ['2/13/2027 1:00 PM', '2027-02-13T13:00Z'],
  ['02.02.2027', '2027-02-02T00:00Z'],
  ['Jan 2, 2027', '2027-01-02T00:00Z'],
  ['2nd January 2027 09:00', '2027-01-02T09:00Z'],
  ['Sat, 02 Jan 2027 09:00:00 +0100', '2027-01-02T08:00Z'],
  ['Sat Jan  2 09:00:00 UTC 2027', '2027-01-02T09:00Z'],
])('reads the time %j', (text, expected) => expect(parseTime(text, NOW)).toBe(Date.parse(expected)));

it.each([
  ['6M', 'minutes or months', 'Write 6m for minutes, or 6mo for months.'],
  ['-6M', 'minutes or months', '6mo'],
  ['01/02/2027', 'two dates', 'Write 2027-02-01 for 1 February, or 2027-01-02 for 2 January.'],
  ['1.2.2027 09:00', 'two dates', '2027-02-01'],
  ['Dec 30', 'has not come yet this year', 'Dec 30 2026'],
  ['23:00', 'has not come yet today', '"yesterday 23:00" or "today 23:00"'],
  ...[
    '',
    '9',
    '24:00',
    'Jan 2 09:00 No/Where',
    '13pm',
    '09:00 IST',
    '09:00+99',
    'today 9',
    '31/02/2027',
    '1/2/27',
    '999999y',
    '-1h ago',
  ].map((text) => [text, 'not a time', '15m']),
])('refuses the time %j', (text, message, hint) => expect(() => parseTime(text, NOW)).toThrow(refusal(message, hint)));

it('reads days and clocks in the local zone, across a change of the clocks', () => {
  vi.stubEnv('TZ', 'Europe/Paris');
  onTestFinished(() => void vi.unstubAllEnvs());
  const now = Date.parse('2027-03-28T22:30Z');
  expect(['today', 'yesterday', 'yesterday 09:00', '09:00Z'].map((text) => parseTime(text, now))).toEqual(
    ['2027-03-28T22:00Z', '2027-03-27T23:00Z', '2027-03-28T07:00Z', '2027-03-28T09:00Z'].map(Date.parse),
  );
});

it('reads any time as a start, and does not take a doubtful time for a position', () => {
  expect(['@1700000000', '1700000000', 'Jan 2 2027'].map(parseStart)).toEqual([
    { time: 1_700_000_000_000 },
    { after: '1700000000' },
    { time: Date.UTC(2027, 0, 2) },
  ]);
  expect(() => parseStart('6M')).toThrow('minutes or months');
  expect(() => parseStart('01/02/2027')).toThrow('two dates');
});

it("reads other systems' words for the ends of the log", () => {
  expect(['BEGINNING', 'earliest', 'CURRENT', 'latest'].map(parseStart)).toEqual([
    'beginning',
    'beginning',
    'end',
    'end',
  ]);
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
