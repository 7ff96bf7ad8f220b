import { connect } from 'amqplib';
import { expect, it, onTestFinished } from 'vitest';
import { keepRawProperties, rawPropertiesOf } from '../../../src/brokers/rabbitmq/frames.js';
import { runReplay } from '../../../src/core/dead-letters/move.js';
import { planLetters } from '../../../src/core/dead-letters/plan.js';
import { listSubscriptions } from '../../../src/core/subscriptions/find.js';
import { replayInDashboard } from '../../contract/foreign.js';
import { letters, open, testSignal } from '../../support/broker.js';
import { ok } from '../../support/cli.js';
import { numbersOf } from '../../support/rabbitmq.js';

export async function replay(url: string | undefined, selector = {}, options = {}) {
  const broker = await open(url);
  const plan = await planLetters(broker, selector, testSignal());
  const counts = await runReplay(broker, plan, { rate: 1e9, ...options }, testSignal());
  await broker.close();
  return counts;
}

const listed = async (url: string, selector = {}) => letters(await open(url), selector);

export function letterTests(fresh) {
  async function withLetters(count: number, queues = {}) {
    const rabbit = await fresh();
    await rabbit.billing(queues);
    await rabbit.send(count);
    await rabbit.reject('billing', count);
    return rabbit;
  }

  it('reads x-death, and keeps the first route and a count through replays', async () => {
    const rabbit = await withLetters(1);
    const first = { subscription: 'billing', queue: 'billing.dead', error: 'Rejected by the consumer', attempts: 1 };
    for (const replays of [1, 2]) {
      const [letter] = await listed(rabbit.url);
      expect([letter, JSON.parse(letter.json)]).toMatchObject([
        first,
        { type: 'Order.created', source: '/rabbitmq/events' },
      ]);
      await replay(rabbit.url);
      await rabbit.reject('billing', 1);
      expect((await listed(rabbit.url))[0].rounds[0].failures[0].error).toContain(`after replay ${replays}`);
    }
  });

  it('keeps the order, tells twins apart, and does not delete an auto-delete queue', async () => {
    const rabbit = await fresh();
    await rabbit.channel.assertQueue('parked', { autoDelete: true });
    await rabbit.queue('billing', { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'parked' });
    for (const n of [1, 2, 2, 3])
      rabbit.channel.sendToQueue('parked', Buffer.from(`{"n":${n}}`), { headers: { 'x-exception-message': 'boom' } });
    await rabbit.holds('parked', 4);
    const found = await listed(rabbit.url);
    expect(new Set(found.map(({ id, subscription, error }) => id && `${subscription} ${error}`))).toEqual(
      new Set(['billing boom']),
    );
    expect(await replay(rabbit.url, { ids: [found[2].id] })).toMatchObject({ selected: 1, moved: 1 });
    await rabbit.holds('parked', 3);
    expect([numbersOf(await rabbit.drain('parked')), numbersOf(await rabbit.drain('billing'))]).toEqual([
      [1, 2, 3],
      [2],
    ]);
  });

  it('finds a dead-letter exchange set by policy, lets arguments win, and says when one is missing', async () => {
    const rabbit = await fresh();
    await rabbit.channel.assertExchange('dead', 'fanout');
    await rabbit.queue('all.dead', {}, '', 'dead');
    await rabbit.queue('billing', {}, 'Order.#');
    await rabbit.queue('email', {}, 'Order.#');
    await rabbit.queue('lossy', { 'x-dead-letter-exchange': 'typo' });
    await rabbit.policy('.*', { 'dead-letter-exchange': 'dead' });
    await rabbit.send(2);
    for (const queue of ['billing', 'email']) await rabbit.reject(queue, 2, 'all.dead');
    const broker = await open(rabbit.url);
    expect((await listSubscriptions(broker)).map(({ name, dead }) => [name, dead])).toEqual([
      ['all.dead', 4],
      ['billing', null],
      ['email', null],
      ['lossy', null],
    ]);
    expect(await broker.check('list-letters', 'lossy')).toMatchObject({
      why: expect.stringContaining('typo, does not exist'),
    });
    expect(await replay(rabbit.url, { name: 'email' })).toMatchObject({ selected: 2, moved: 2 });
    expect([await rabbit.count('billing'), await rabbit.count('email')]).toEqual([0, 2]);
    await rabbit.holds('all.dead', 2);
  });

  it("takes no queue of a retry loop for a dead-letter queue, and names the consumer's, not the delay queue", async () => {
    const rabbit = await fresh();
    const to = (queue: string) => ({ 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': queue });
    await rabbit.queue('billing', to('wait'), 'Order.#');
    await rabbit.queue('wait', { ...to('billing'), 'x-message-ttl': 1 });
    await rabbit.queue('parked');
    await rabbit.send(2);
    rabbit.channel.reject(await rabbit.channel.get('billing'), false);
    await rabbit.holds('billing', 2);
    expect(await listed(rabbit.url)).toEqual([]);
    const retried = (await rabbit.drain('billing')).find(({ properties }) => properties.headers['x-death']);
    expect(retried.properties.headers['x-death'][0].queue).toBe('wait');
    rabbit.channel.sendToQueue('parked', retried.content, retried.properties);
    await rabbit.holds('parked', 1);
    expect(await listed(`${rabbit.url}&dlq=parked`, { name: 'billing' })).toMatchObject([
      { subscription: 'billing', queue: 'parked' },
    ]);
  });

  it('does not take the work queue behind a delay queue for a dead-letter queue', async () => {
    const rabbit = await fresh();
    await rabbit.queue('email', {}, 'Order.#');
    await rabbit.queue('later', {
      'x-message-ttl': 1,
      'x-dead-letter-exchange': '',
      'x-dead-letter-routing-key': 'email',
    });
    rabbit.channel.sendToQueue('later', Buffer.from('{}'));
    await rabbit.holds('email', 1);
    expect(await listed(rabbit.url)).toEqual([]);
    expect((await listSubscriptions(await open(rabbit.url)))[0]).toMatchObject({ name: 'email', pending: 1, dead: 0 });
  });

  it('purges what may have come through a delay queue only when the URL names its queue as dead', async () => {
    const rabbit = await fresh();
    await rabbit.queue('email');
    await rabbit.queue('later', { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'email' });
    rabbit.channel.sendToQueue('later', Buffer.from('{}'), { expiration: 1 });
    await rabbit.holds('email', 1);
    expect((await ok(rabbit.words('dlq purge later --yes'))).stderr).toContain('later is a delay queue');
    await rabbit.holds('email', 1);
    await ok(['dlq', 'purge', 'later', '--yes', '--url', `${rabbit.url}&dlq=email`]);
    await rabbit.holds('email', 0);
  });

  it("sends no copy for CC, survives another's user id, resets counters, and keeps every other byte", async () => {
    const rabbit = await fresh();
    await rabbit.billing();
    await rabbit.queue('audit', {}, 'audit');
    await rabbit.api('PUT', 'users/operator', { password: 'secret', tags: 'monitoring' });
    await rabbit.api('PUT', `permissions/${rabbit.vhost}/operator`, { configure: '.*', write: '.*', read: '.*' });
    const typed = (type: string, value: unknown) => ({ '!': type, value });
    const exact = {
      big: typed('long', 9007199254740993n),
      small: typed('int', 1),
      whole: typed('double', 2),
      nested: { list: [typed('long', 1)] },
    };
    const kept = {
      messageId: 'm',
      correlationId: 'c',
      replyTo: 'r',
      priority: 3,
      timestamp: 1700000000,
      appId: 'a',
      deliveryMode: 2,
    };
    await rabbit.send(1, { ...kept, userId: 'guest', CC: 'audit', headers: { ...exact, 'x-retry-count': 5 } });
    await rabbit.reject('billing', 1);
    expect(await replay(rabbit.url.replace('//', '//operator:secret@'))).toMatchObject({ moved: 1 });

    const watcher = await connect(rabbit.plainUrl);
    onTestFinished(() => watcher.close());
    keepRawProperties(watcher);
    const message = await (await watcher.createChannel()).get('billing');
    expect([message.properties, await rabbit.count('audit')]).toMatchObject([{ ...kept, userId: undefined }, 1]);
    expect(Object.keys(message.properties.headers).sort()).toEqual(
      [...Object.keys(exact), 'CC', 'x-evt-exchange', 'x-evt-replays', 'x-evt-routing-key', 'x-evt-user-id'].sort(),
    );
    for (const bytes of [
      'bigl\0\x20\0\0\0\0\0\x01',
      'smallI\0\0\0\x01',
      'wholed\x40\0\0\0\0\0\0\0',
      'listA\0\0\0\x09l',
    ])
      expect(rawPropertiesOf(message).toString('latin1')).toContain(bytes);
  });

  it('keeps a letter whose queue is gone, though RabbitMQ confirms the send', async () => {
    const rabbit = await withLetters(2);
    await rabbit.channel.deleteQueue('billing');
    const { failed, reasons } = await replay(`${rabbit.url}&dlq=billing.dead`);
    expect([failed, Object.keys(reasons)]).toEqual([2, [expect.stringContaining('"billing" does not exist')]]);
    await rabbit.holds('billing.dead', 2);
  });

  it.each([{ 'x-max-length': 3 }, { 'x-max-length-bytes': 21 }, { 'x-max-length': 3, 'x-overflow': 'reject-publish' }])(
    'neither loses nor pushes out a message when the queue is full: %o',
    async (settings) => {
      const rabbit = await withLetters(3, { settings });
      await rabbit.send(2);
      expect(await replay(rabbit.url)).toMatchObject({ moved: 1, failed: 2 });
      await rabbit.holds('billing.dead', 2);
      expect(numbersOf(await rabbit.drain('billing'))).toEqual([1, 2, 1]);
    },
  );

  it('acts on the previewed letters only, across pages, while others come and go', async () => {
    const rabbit = await withLetters(3000);
    const broker = await open(rabbit.url);
    const plan = await planLetters(broker, { where: 'data.n % 3 = 1' }, testSignal());
    await rabbit.holds('billing.dead', 3000);
    await rabbit.channel.get('billing.dead', { noAck: true });
    await rabbit.send(2, { messageId: 'later' });
    await rabbit.reject('billing', 2);
    expect(await runReplay(broker, plan, { rate: 4000 }, testSignal())).toMatchObject({
      selected: 1000,
      moved: 999,
      stale: 1,
    });
    // The unselected letters are requeued while the connection is still open.
    await rabbit.holds('billing.dead', 2002);
    expect(await replay(rabbit.url)).toMatchObject({ moved: 2002 });
    expect([await rabbit.count('billing'), await rabbit.count('billing.dead')]).toEqual([3001, 0]);
  });

  it('replays an edited letter to another queue, in the form that it had', async () => {
    const rabbit = await withLetters(1);
    await rabbit.queue('repairs');
    const { stderr } = await ok(rabbit.words('dlq replay --set data.fixed=1.10 --to repairs --yes'));
    expect(stderr).toContain('repairs has no dead-letter queue');
    const [{ content, properties }] = await rabbit.drain('repairs');
    expect([content.toString(), properties.headers['x-evt-causationid']]).toEqual([
      '{"n":1,"fixed":1.10}',
      expect.any(String),
    ]);
  });

  it('replays from the dashboard', async () => {
    const rabbit = await withLetters(2);
    await replayInDashboard(rabbit.url, 2);
    await rabbit.holds('billing', 2);
  });

  it('asks before holding messages that a consumer is waiting for', async () => {
    const rabbit = await withLetters(3);
    await rabbit.channel.prefetch(1);
    await rabbit.channel.consume('billing.dead', () => undefined);
    await rabbit.holds('billing.dead', 2);
    expect(await (await open(rabbit.url)).check('list-letters')).toMatchObject({ level: 'side-effects' });
  });
}
