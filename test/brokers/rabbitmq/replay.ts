// Tests replays to consumers and topologies that were not built for evt.
import { expect, it } from 'vitest';
import { replayInDashboard } from '../../contract/foreign.js';
import { evt, json, ok, start } from '../../support/cli.js';
import { numbersOf, QUORUM } from '../../support/rabbitmq.js';

const keysOf = (messages) => messages.map(({ fields }) => fields.routingKey);

export function replayTests(fresh) {
  /** `billing` dead-letters to a topic exchange, on which its dead-letter queue takes only `order.*`. */
  async function routed({ settings = {}, dlq = {} } = {}) {
    const rabbit = await fresh();
    await rabbit.channel.assertExchange('dlx', 'topic');
    await rabbit.queue('billing.dlq', dlq, 'order.*', 'dlx');
    await rabbit.queue('billing', { 'x-dead-letter-exchange': 'dlx', ...settings }, 'order.*');
    await rabbit.queue('email', {}, 'order.*');
    const fail = async (count: number, options = {}, key = 'order.paid') => {
      await rabbit.send(count, options, key);
      await rabbit.reject('billing', count, 'billing.dlq');
      await rabbit.drain('email');
    };
    return { ...rabbit, fail };
  }

  it.each([
    ['classic', {}],
    ['quorum', QUORUM],
  ])('keeps a letter that fails again and again in a %s queue, with its routing key', async (_, settings) => {
    const rabbit = await routed({ settings });
    await rabbit.fail(2);
    for (let round = 0; round < 2; round++) {
      expect(await json(rabbit.words('dlq replay --yes'))).toMatchObject([{ replayed: 2 }]);
      await rabbit.reject('billing', 2, 'billing.dlq');
    }
    await ok(rabbit.words('dlq replay --yes'));
    expect([keysOf(await rabbit.drain('billing')), await rabbit.count('email')]).toEqual([
      ['order.paid', 'order.paid'],
      0,
    ]);
  });

  it('gives no copy to a queue that is named like the key, or that is bound to the name of the queue', async () => {
    const rabbit = await routed();
    await rabbit.queue('order.paid');
    await rabbit.queue('other.dlq', {}, 'billing', 'dlx');
    await rabbit.fail(1);
    await rabbit.fail(1, {}, 'order.sent');
    await ok(rabbit.words('dlq replay billing --yes'));
    await rabbit.reject('billing', 2, 'billing.dlq');
    expect([await rabbit.count('order.paid'), await rabbit.count('other.dlq')]).toEqual([0, 0]);
    expect(await json(rabbit.words('dlq list'))).toMatchObject([
      { event: { type: 'order.paid', source: '/rabbitmq/events' } },
      { event: { type: 'order.sent', source: '/rabbitmq/events' } },
    ]);
    expect(
      (await rabbit.api('GET', `exchanges/${rabbit.vhost}`)).filter(({ name }) => name.startsWith('evt.')),
    ).toEqual([]);
  });

  it('needs no right to configure, and keeps a letter that cannot be sent safely without one', async () => {
    const rabbit = await routed();
    await rabbit.queue('order.sent');
    await rabbit.api('PUT', 'users/on-call', { password: 'secret', tags: 'monitoring' });
    await rabbit.api('PUT', `permissions/${rabbit.vhost}/on-call`, { configure: '^$', write: '.*', read: '.*' });
    await rabbit.fail(1);
    await rabbit.fail(1, {}, 'order.sent');
    const result = await evt([
      'dlq',
      'replay',
      '--yes',
      '-o',
      'json',
      '--url',
      rabbit.url.replace('//', '//on-call:secret@'),
    ]);
    expect([result.code, result.records, result.stderr]).toEqual([
      1,
      [{ selected: 2, replayed: 1, failed: 1 }],
      expect.stringContaining('only through an exchange evt.replay.*'),
    ]);
    expect([keysOf(await rabbit.drain('billing')), await rabbit.count('order.sent')]).toEqual([['order.paid'], 0]);
  });

  it('keeps a letter that only its CC key leads to the dead-letter queue', async () => {
    const rabbit = await routed();
    await rabbit.fail(1, { CC: 'order.paid' }, 'legacy');
    await ok(rabbit.words('dlq replay --yes'));
    await rabbit.reject('billing', 1, 'billing.dlq');
    expect(await rabbit.count('email')).toBe(0);
  });

  it('keeps the key of a letter that was taken, or that came through a delay queue', async () => {
    const rabbit = await routed({ dlq: QUORUM });
    await rabbit.queue('later', { 'x-dead-letter-exchange': 'events', 'x-dead-letter-routing-key': 'order.due' });
    rabbit.channel.sendToQueue('later', Buffer.from('<o n="42"/>'), { expiration: 1 });
    await rabbit.reject('billing', 1, 'billing.dlq');
    await ok(rabbit.words('dlq take --yes'));
    await ok(['dlq', 'replay', '--yes', '--set', 'data=<o n="43"/>']);
    const [{ fields, content }] = await rabbit.drain('billing');
    expect([fields.routingKey, String(content)]).toEqual(['order.due', '<o n="43"/>']);
  });

  it.each(['the command', 'the dashboard'])('goes from alert to handled through %s', async (way) => {
    const rabbit = await routed();
    const paid = [];
    let isGatewayUp = false;
    await rabbit.channel.consume('billing', (message) => {
      if (message.fields.routingKey !== 'order.paid') return rabbit.channel.ack(message);
      if (!isGatewayUp) return rabbit.channel.reject(message, false);
      paid.push(message);
      rabbit.channel.ack(message);
    });
    await rabbit.send(60, {}, 'order.paid');
    await rabbit.holds('billing.dlq', 60);
    await rabbit.drain('email');
    expect(await evt(rabbit.words('status --check'))).toMatchObject({
      code: 2,
      stdout: expect.stringContaining('dlq groups billing'),
    });
    expect(await json(rabbit.words('dlq groups billing'))).toMatchObject([
      { count: 60, error: 'Rejected by the consumer' },
    ]);
    await ok(rabbit.words('dlq replay billing --limit 1 --yes'));
    await rabbit.holds('billing.dlq', 60);
    isGatewayUp = true;
    if (way === 'the command') await ok(rabbit.words('dlq replay billing --yes'));
    else await replayInDashboard(rabbit.url, 60);
    await expect.poll(() => new Set(numbersOf(paid)).size).toBe(60);
    expect([paid.length, await rabbit.count('email'), (await evt(rabbit.words('status --check'))).code]).toEqual([
      60, 0, 0,
    ]);
  });

  it.each([
    ['a classic queue', { 'x-overflow': 'reject-publish-dlx' }, {}],
    ['a quorum queue', { ...QUORUM, 'x-overflow': 'reject-publish-dlx' }, {}],
    ["a quorum queue's policy", { ...QUORUM, 'x-overflow': 'reject-publish' }, { overflow: 'drop-head' }],
  ])('neither doubles letters nor displaces messages by the overflow of %s', async (_, settings, policy) => {
    const rabbit = await routed({ settings: { ...settings, 'x-max-length': 3 } });
    if (policy.overflow) await rabbit.policy('^billing$', policy);
    await rabbit.fail(3);
    await rabbit.send(3, { messageId: 'live' }, 'order.paid');
    for (let round = 0; round < 2; round++)
      expect((await evt(rabbit.words('dlq replay --yes -o json'))).records).toEqual([
        { selected: 3, replayed: 0, failed: 3 },
      ]);
    await rabbit.holds('billing.dlq', 3);
    expect((await rabbit.drain('billing')).map(({ properties }) => properties.messageId)).toEqual([
      'live',
      'live',
      'live',
    ]);
  });

  it('delivers each letter once when two operators replay at the same time', async () => {
    for (const dlq of [{}, QUORUM]) {
      const rabbit = await routed({ dlq });
      await rabbit.fail(400);
      if (dlq === QUORUM) await ok(rabbit.words('dlq take --yes'));
      const operators = [1, 2].map(() => start(rabbit.words('dlq replay --yes --rate 400')));
      await Promise.all(operators.map(({ ended }) => ended));
      await ok(rabbit.words('dlq replay --yes --rate 1e9'));
      expect(await rabbit.count('billing')).toBe(400);
    }
  });
}

/** These tests need a server whose consumer timeout is three seconds. */
export function timeoutTests(fresh) {
  it('holds no message for as long as the timeout, however slowly it replays or is read', async () => {
    const rabbit = await fresh();
    await rabbit.billing();
    await rabbit.send(1200, { headers: { padding: 'x'.repeat(300) } });
    await rabbit.reject('billing', 1200);
    const listing = start(rabbit.words('dlq export'));
    listing.child.stdout.pause();
    await expect.poll(() => rabbit.count('billing.dead')).toBeLessThan(1200);
    await rabbit.holds('billing.dead', 1200);
    listing.child.stdout.resume();
    await listing.ended;
    expect([listing.code, listing.lines.length]).toEqual([0, 1200]);
    const replays = [
      ['--where', 'data.n % 2 = 0', '--rate', '120'],
      ['--rate', '120'],
    ];
    for (const flags of replays)
      expect(await json(rabbit.words('dlq replay --yes', ...flags))).toEqual([
        { selected: 600, replayed: 600, failed: 0 },
      ]);
    expect([await rabbit.count('billing'), await rabbit.count('billing.dead')]).toEqual([1200, 0]);
  });
}
