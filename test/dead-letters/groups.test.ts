import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { groupOf, maskError } from '../../src/core/dead-letters/cause.js';
import { groupLetters, MAX_GROUPS } from '../../src/core/dead-letters/groups.js';
import { event, failPending, fill, letters, open, subscribe, testSignal } from '../support/broker.js';

const idOf = (error: string, subscription = 'billing') => groupOf({ subscription, error }).id;

describe('causes', () => {
  it.each([
    ['Timeout after 5003ms for order-17', 'Timeout after 5001ms for order-92'],
    ['Timeout after 950ms', 'Timeout after 1.2s'],
    ['No order17', 'No order123456'],
    ['connect ECONNREFUSED 10.0.0.7:5432', 'connect ECONNREFUSED [::1]:6543'],
    ['SMTP 550 no mailbox <ann@example.com>', 'SMTP 550 no mailbox <b.o+b@mail.example.org>'],
    ['No customer cus_a8Xk2mPq77Lz01', 'No customer cus_NffrFeUfNVbcde'],
    ['Row 3f2b8c1e-9d4a-4b7e-8a11-0c5d6e7f8a9b is locked', 'Row 00000000-0000-4000-8000-000000000000 is locked'],
    ['Expired at 2027-01-02T08:00:00Z', 'Expired at 2026-12-31 23:59:59.123+01:00'],
    ['Query returned 120 rows', 'Query returned 7 rows'],
    ['Error: 250 items are missing', 'Error: 3 items are missing'],
    ['Unknown zip code 90210', 'Unknown zip code 10001'],
    ['Balance is -12.50', 'Balance is 3'],
    ['HTTP 503 for /orders/17', 'HTTP 503 for /orders/404'],
    ['a\r\n  b ', 'a b'],
  ])('takes %j and %j for one', (a, b) => expect(idOf(a), `${maskError(a)} | ${maskError(b)}`).toBe(idOf(b)));

  it.each([
    ['HTTP 404', 'HTTP 503'],
    ['Request failed with status code 404', 'Request failed with status code 503'],
    ['Gateway returned 502', 'Gateway returned 429'],
    ['Upstream said 404 Not Found', 'Upstream said 410 Not Found'],
    ['{"statusCode":401}', '{"statusCode":403}'],
    ['Error 1062 (23000)', 'Error 1213 (23000)'],
    ['SQLSTATE 40P01', 'SQLSTATE 42P01'],
    ['exited with 1', 'exited with 137'],
    ['Item not added', 'Item not faded'],
    ['S3 is down', 'EC2 is down'],
    ["Cannot read properties of undefined (reading 'id')", "Cannot read properties of undefined (reading 'total')"],
  ])('keeps %j apart from %j', (a, b) => expect(idOf(a), maskError(a)).not.toBe(idOf(b)));

  it('words a cause readably, with an id that depends on nothing but it and the subscription', () => {
    expect(maskError('Timeout after 5003ms for order-17')).toBe('Timeout after <n>ms for order-<n>');
    expect(idOf('HTTP 503')).toMatch(/^[0-9a-f]{8}$/);
    expect(idOf('HTTP 503', 'mailer')).not.toBe(idOf('HTTP 503'));
  });

  it('puts every hex id in one group', () => {
    const hex = fc.stringMatching(/^[0-9a-f]{5,32}$/);
    fc.assert(fc.property(hex, (id) => idOf(`No payment ${id} found`) === idOf('No payment 1 found')));
  });
});

describe('groups', () => {
  it('counts by subscription and cause, largest first, with first and last seen', async () => {
    const broker = await open('memory:');
    await subscribe(broker, 'billing');
    await subscribe(broker, 'mailer');
    await fill(broker, 5);
    await failPending(broker, 'billing', ({ stored: { id } }) => (id === '2' ? 'HTTP 404' : `Timeout for order-${id}`));
    await failPending(broker, 'mailer', () => 'HTTP 404');
    const { groups, total } = await groupLetters(broker, {}, testSignal());
    expect(groups.map(({ subscription, error, count }) => [subscription, error, count])).toEqual([
      ['mailer', 'HTTP 404', 5],
      ['billing', 'Timeout for order-<n>', 4],
      ['billing', 'HTTP 404', 1],
    ]);
    expect(total).toBe(10);
    const members = await letters(broker, { groups: [groups[1].id] });
    expect(groups[1]).toMatchObject({
      firstAt: members[0].failedAt,
      lastAt: members[3].failedAt,
      sampleId: members[3].id,
      sampleError: 'Timeout for order-5',
    });
  });

  it('holds a bounded number of groups, and counts the letters beyond them', async () => {
    const broker = await open('memory:');
    await subscribe(broker, 'billing');
    const json = event(1).bytes.toString();
    const word = (n: number) => String(n).replace(/\d/g, (digit) => 'ghjklmnpqr'[digit]);
    await broker.deadLetters.put(
      Array.from({ length: MAX_GROUPS + 3 }, (_, n) => ({
        subscription: 'billing',
        error: `No user ${word(n)}`,
        attempts: 1,
        failedAt: n,
        json,
        rounds: [],
      })),
    );
    const { groups, ungrouped } = await groupLetters(broker, {}, testSignal());
    expect([groups.length, ungrouped]).toEqual([MAX_GROUPS, 3]);
  });
});
