// Tests which queues and messages count as dead letters, and how evt reports dead letters that it cannot see.
import { expect, it } from 'vitest';
import { evt, json, ok } from '../../support/cli.js';
import { numbersOf, QUORUM } from '../../support/rabbitmq.js';

const to = (queue: string) => ({ 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': queue });
const deadOf = async (rabbit) =>
  Object.fromEntries((await json(rabbit.words('sub list'))).map(({ name, dead }) => [name, dead]));

export function topologyTests(fresh) {
  it.each([
    ['billing.retry', 'a binding', {}],
    ['billing.retry', 'a binding', QUORUM],
    ['billing.retry', 'its name', {}],
    ['stage', 'a binding', {}],
    ['stage', 'its name', {}],
    ['stage', 'its name', QUORUM],
  ])('leaves alone the work queue behind %s, which publishers reach by %s: %o', async (retry, reach, settings) => {
    const rabbit = await fresh();
    await rabbit.queue('billing', settings, reach === 'a binding' ? 'Order.#' : undefined);
    await rabbit.queue(retry, to('billing'));
    for (let n = 1; n <= 5; n++) rabbit.channel.sendToQueue('billing', Buffer.from(`{"n":${n}}`));
    rabbit.channel.sendToQueue(retry, Buffer.from('{"n":6}'), {
      expiration: 1,
      headers: { 'x-exception-message': 'try later' },
    });
    await rabbit.holds('billing', 6);
    for (const words of [
      'dlq purge',
      'dlq purge billing',
      'dlq replay',
      `dlq replay ${retry}`,
      'dlq take',
      'dlq take billing',
    ])
      await evt(rabbit.words(`${words} --yes`));
    await rabbit.holds('billing', 6);
    expect(numbersOf(await rabbit.drain('billing')).sort()).toEqual([1, 2, 3, 4, 5, 6]);
  });

  it('leaves alone another work queue that a retry passes on its way back through the exchange', async () => {
    const rabbit = await fresh();
    await rabbit.queue('billing', { 'x-dead-letter-exchange': 'again' }, 'Order.#');
    await rabbit.channel.assertExchange('again', 'fanout');
    await rabbit.queue('hold', { 'x-dead-letter-exchange': 'events', 'x-message-ttl': 1 }, '', 'again');
    await rabbit.queue('email', {}, 'Order.#');
    await rabbit.send(1);
    rabbit.channel.reject(await rabbit.channel.get('billing'), false);
    await rabbit.holds('email', 2);
    expect([await json(rabbit.words('dlq purge --yes')), await deadOf(rabbit)]).toMatchObject([
      [{ selected: 0 }],
      { billing: 0, email: 0, hold: 0 },
    ]);
  });

  it('moves a message with no sign of failure only once the URL names its queue', async () => {
    const rabbit = await fresh();
    await rabbit.billing();
    rabbit.channel.sendToQueue('billing.dead', Buffer.from('{"n":0}'));
    await rabbit.send(1);
    await rabbit.holds('billing.dead', 1);
    await rabbit.reject('billing', 1);
    const purged = await evt(rabbit.words('dlq purge --yes -o json'));
    expect([purged.code, purged.records, purged.stderr]).toMatchObject([
      1,
      [{ purged: 1 }],
      expect.stringContaining('dlq=billing.dead'),
    ]);
    expect((await evt(rabbit.words('dlq list'))).stderr).not.toContain('No dead letters');
    await ok(['dlq', 'replay', '--yes', '--url', `${rabbit.url}&dlq=billing.dead`]);
    expect(numbersOf(await rabbit.drain('billing'))).toEqual([0]);
  });

  it('counts and replays once the letters of which an audit queue has copies', async () => {
    const rabbit = await fresh();
    await rabbit.billing();
    await rabbit.queue('audit', {}, '', 'dead');
    await rabbit.send(3);
    await rabbit.reject('billing', 3);
    expect(await json(rabbit.words('status'))).toMatchObject([{ dead: 3, deadExact: true }]);
    expect(await json(rabbit.words('dlq replay --yes'))).toMatchObject([{ replayed: 3 }]);
    expect([await rabbit.count('billing'), await rabbit.count('audit')]).toEqual([3, 3]);
  });

  it('asks which of two queues with the same letters is the dead-letter queue', async () => {
    const rabbit = await fresh();
    await rabbit.channel.assertExchange('out', 'topic');
    await rabbit.queue('first', {}, 'Order.*', 'out');
    await rabbit.queue('second', {}, '*.created', 'out');
    await rabbit.queue('billing', { 'x-dead-letter-exchange': 'out' }, 'Order.#');
    await rabbit.send(3);
    await rabbit.reject('billing', 3, 'first');
    expect(await json(rabbit.words('status'))).toMatchObject([{ dead: 3, deadExact: false }]);
    for (const verb of ['list', 'replay', 'purge', 'take billing'])
      expect(await evt(rabbit.words(`dlq ${verb} --yes`))).toMatchObject({
        code: 2,
        stderr: expect.stringMatching(/first and second.*dlq=QUEUE/),
      });
    expect((await evt(['dlq', 'replay', '--yes', '--url', `${rabbit.url}&dlq=first&dlq=second`])).code).toBe(2);
    await ok(['dlq', 'replay', '--yes', '--url', `${rabbit.url}&dlq=second`]);
    expect([await rabbit.count('billing'), await rabbit.count('first'), await rabbit.count('second')]).toEqual([
      3, 3, 0,
    ]);
  });

  it('replays a letter that its application parked after a delay to that application alone', async () => {
    const rabbit = await fresh();
    await rabbit.billing();
    await rabbit.queue('email', {}, 'Order.#');
    await rabbit.channel.assertExchange('later', 'fanout');
    await rabbit.queue('billing.retry', { 'x-dead-letter-exchange': 'events', 'x-message-ttl': 1 }, '', 'later');
    rabbit.channel.publish('later', 'Order.created', Buffer.from('{"n":1}'));
    await rabbit.holds('email', 1);
    await rabbit.drain('email');
    const [{ content, properties }] = await rabbit.drain('billing');
    rabbit.channel.sendToQueue('billing.dead', content, properties);
    await rabbit.holds('billing.dead', 1);
    expect(await json(rabbit.words('dlq replay billing --yes'))).toMatchObject([{ replayed: 1 }]);
    expect(await rabbit.drain('billing')).toMatchObject([{ fields: { routingKey: 'Order.created' } }]);
    expect([await rabbit.count('email'), await rabbit.count('billing.retry')]).toEqual([0, 0]);
  });

  it('says under which name a letter is listed once it has failed again in a later queue', async () => {
    const rabbit = await fresh();
    await rabbit.queue('billing', to('billing.slow'), 'Order.#');
    await rabbit.queue('billing.slow', to('billing.dead'));
    await rabbit.queue('billing.dead');
    await rabbit.send(1);
    for (const queue of ['billing', 'billing.slow']) {
      await rabbit.holds(queue, 1);
      rabbit.channel.reject(await rabbit.channel.get(queue), false);
    }
    await rabbit.holds('billing.dead', 1);
    expect(await json(rabbit.words('dlq list billing.slow'))).toHaveLength(1);
    expect((await evt(rabbit.words('dlq list billing'))).stderr).toContain('billing.slow');
  });

  it('leaves alone a retry that waits in a dead-letter queue with an expiration of its own', async () => {
    const rabbit = await fresh();
    await rabbit.billing({ dlq: { 'x-dead-letter-exchange': 'events' } });
    await rabbit.send(1);
    await rabbit.reject('billing', 1);
    const retry = { expiration: 600_000, headers: { 'x-exception-message': 'try later' } };
    rabbit.channel.publish('dead', 'Order.created', Buffer.from('{"n":2}'), retry);
    await rabbit.holds('billing.dead', 2);
    expect(await json(rabbit.words('status'))).toMatchObject([{ deadExact: false }]);
    expect((await evt(rabbit.words('dlq purge --yes -o json'))).records).toMatchObject([{ purged: 1 }]);
    expect(numbersOf(await rabbit.drain('billing.dead'))).toEqual([2]);
  });

  it.each([{ 'x-max-length': 0 }, { 'x-message-ttl': 0 }])(
    'leaves alone the jobs that fall back to another queue: %o',
    async (limit) => {
      const rabbit = await fresh();
      await rabbit.queue('slow');
      await rabbit.queue('fast', { ...to('slow'), ...limit }, 'Order.#');
      await rabbit.send(3);
      await rabbit.holds('slow', 3);
      for (const words of ['dlq purge', 'dlq purge fast', 'dlq replay']) await evt(rabbit.words(`${words} --yes`));
      expect(numbersOf(await rabbit.drain('slow'))).toEqual([1, 2, 3]);
    },
  );

  it('names every queue that may be the dead-letter queue, and the queue that a purge empties', async () => {
    const rabbit = await fresh();
    await rabbit.queue('all', {}, '#');
    await rabbit.queue('billing.errors', {}, 'failed.billing');
    await rabbit.queue(
      'billing',
      { 'x-dead-letter-exchange': 'events', 'x-dead-letter-routing-key': 'failed.billing' },
      'Order.#',
    );
    await rabbit.queue('email', { 'x-dead-letter-exchange': 'nowhere' }, 'Mail.#');
    await rabbit.send(1);
    await rabbit.reject('billing', 1, 'billing.errors');
    expect((await evt(rabbit.words('dlq list billing'))).stderr).toContain('billing.errors, all');
    const { stdout } = await ok(['dlq', 'purge', 'billing', '--dry-run', '--url', `${rabbit.url}&dlq=all`]);
    expect(stdout).toMatch(/removed from all\..*even one that never failed/s);
  });

  it.each([{}, { 'x-dead-letter-routing-key': 'typo' }])(
    'warns of a dead-letter exchange that has no route for the failures: %o',
    async (key) => {
      const rabbit = await fresh();
      await rabbit.channel.assertExchange('dlx', 'direct');
      await rabbit.queue('billing.dead', {}, 'billing', 'dlx');
      await rabbit.queue('billing', { 'x-dead-letter-exchange': 'dlx', ...key }, 'Order.created');
      expect(await evt(rabbit.words('status --check'))).toMatchObject({
        code: 1,
        stdout: expect.stringContaining('RabbitMQ drops'),
      });
    },
  );

  it.each([
    ['Order.*', 'Order.*'],
    ['#', 'billing'],
    [undefined, 'billing.dead'],
  ])('warns when a queue bound with %s dead-letters to a direct exchange that routes only %s', async (key, deadKey) => {
    const rabbit = await fresh();
    await rabbit.channel.assertExchange('dlx', 'direct');
    await rabbit.queue('billing.dead', {}, deadKey, 'dlx');
    await rabbit.queue('billing', { 'x-dead-letter-exchange': 'dlx' }, key);
    expect(await evt(rabbit.words('status --check'))).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('RabbitMQ drops'),
    });
  });

  it('gives no alarm for a delay queue that routes by queue name, or for one parked message', async () => {
    const rabbit = await fresh();
    await rabbit.queue('wait.5s', { 'x-dead-letter-exchange': '', 'x-message-ttl': 5000 }, '#');
    await rabbit.queue('billing_error');
    rabbit.channel.sendToQueue('billing_error', Buffer.from('{}'));
    await rabbit.holds('billing_error', 1);
    await ok(rabbit.words('status --check'));
  });

  it.each(['billing.retry', 'second'])('takes %s, which has its own worker, for a work queue', async (next) => {
    const rabbit = await fresh();
    await rabbit.queue(next);
    await rabbit.queue('billing', to(next), 'Order.#');
    await rabbit.send(60);
    await rabbit.reject('billing', 60, next);
    await rabbit.channel.prefetch(1);
    await rabbit.channel.consume(next, () => undefined);
    expect(await json(rabbit.words('dlq purge billing --yes'))).toMatchObject([{ selected: 0 }]);
    expect(await json(rabbit.words('status'))).toMatchObject([{ pending: 60 }]);
    await rabbit.holds(next, 59);
  });

  it('points out the queue in which an application parks what its retries could not mend', async () => {
    const rabbit = await fresh();
    await rabbit.queue('billing', to('billing.retry'), 'Order.#');
    await rabbit.queue('billing.retry', { ...to('billing'), 'x-message-ttl': 60_000 });
    await rabbit.queue('billing.dlq');
    for (let n = 1; n <= 20; n++) rabbit.channel.sendToQueue('billing.dlq', Buffer.from('{}'));
    await rabbit.holds('billing.dlq', 20);
    for (const words of ['status billing --check', 'dlq groups', 'dlq list billing', 'dlq list billing.dlq']) {
      const { code, stdout, stderr } = await evt(rabbit.words(words));
      expect([code > 0, stdout + stderr]).toEqual([true, expect.stringContaining('add dlq=billing.dlq')]);
    }
  });

  it('purges the previewed one of two letters that differ only in their routing keys', async () => {
    const rabbit = await fresh();
    await rabbit.billing();
    for (const key of ['Order.paid', 'Order.cancelled'])
      rabbit.channel.publish('dead', key, Buffer.from('{}'), { headers: { 'x-exception-message': 'boom' } });
    await rabbit.holds('billing.dead', 2);
    await ok(rabbit.words('dlq purge --type Order.cancelled --yes'));
    expect((await rabbit.drain('billing.dead')).map(({ fields }) => fields.routingKey)).toEqual(['Order.paid']);
  });

  it('finds each dead-letter queue under a policy for all queues with a topic exchange', async () => {
    const rabbit = await fresh();
    await rabbit.channel.assertExchange('dlx', 'topic');
    for (const [name, type] of [
      ['billing', 'Order'],
      ['shipping', 'Parcel'],
    ]) {
      await rabbit.queue(`${name}-failed`, {}, `${type}.#`, 'dlx');
      await rabbit.queue(name, {}, `${type}.#`);
    }
    await rabbit.policy('.*', { 'dead-letter-exchange': 'dlx' });
    await rabbit.send(2);
    await rabbit.send(1, {}, 'Parcel.sent');
    await rabbit.reject('billing', 2, 'billing-failed');
    await rabbit.reject('shipping', 1, 'shipping-failed');
    expect([await deadOf(rabbit), (await json(rabbit.words('dlq list'))).length]).toEqual([
      { billing: 2, shipping: 1 },
      3,
    ]);
  });

  it('counts the letters that another reader holds, and says that a list lacks them', async () => {
    const rabbit = await fresh();
    await rabbit.billing();
    await rabbit.send(60);
    await rabbit.reject('billing', 60);
    for (let held = 0; held < 60; held++) await rabbit.channel.get('billing.dead');
    const status = await evt(rabbit.words('status --check -o json'));
    expect([status.code, status.records]).toMatchObject([2, [{ dead: 60 }]]);
    for (const verb of ['groups', 'list', 'export', 'replay --yes', 'purge --yes']) {
      const { code, stdout, stderr } = await evt(rabbit.words(`dlq ${verb}`));
      expect([code, stderr]).toEqual([1, expect.stringContaining('Another reader holds 60')]);
      expect(stdout + stderr).not.toContain('No dead letters');
    }
  });

  it('gives no all-clear for one of the queues that share a dead-letter queue', async () => {
    const rabbit = await fresh();
    await rabbit.billing();
    await rabbit.queue('email', { 'x-dead-letter-exchange': 'dead' });
    await rabbit.send(20);
    await rabbit.reject('billing', 20);
    expect(await evt(rabbit.words('status billing --check'))).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('among the 20 in billing.dead'),
    });
    expect(await json(rabbit.words('status'))).toMatchObject([
      { dead: 20, alerts: [{ subscription: 'billing.dead' }] },
    ]);
  });
}
