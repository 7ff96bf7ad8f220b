import { once } from 'node:events';
import { expect, it } from 'vitest';
import { eventsOf } from '../../../src/core/events/stored-event.js';
import { publish } from '../../../src/core/publishing/publish.js';
import { tail } from '../../../src/core/reading/tail.js';
import { findSubscription, listSubscriptions } from '../../../src/core/subscriptions/find.js';
import { event, open, testSignal } from '../../support/broker.js';
import { evt, start } from '../../support/cli.js';
import { numbersOf } from '../../support/rabbitmq.js';

async function tapped(url: string, options = {}) {
  const seen = { events: [], notices: [] };
  const pages = await tail(await open(url, options), {}, testSignal());
  const reading = async () => {
    for await (const { lines, notice } of pages) {
      seen.events.push(...eventsOf(lines).map((stored) => stored.parse()));
      if (notice) seen.notices.push(notice);
    }
  };
  reading().catch((error) => seen.notices.push(error.message));
  return seen;
}

export function eventTests(fresh) {
  it('taps without starving the alternate exchange, and shows what that receives too', async () => {
    const rabbit = await fresh();
    await rabbit.channel.assertExchange('unrouted', 'fanout');
    await rabbit.policy('^events$', { 'alternate-exchange': 'unrouted' });
    await rabbit.queue('strays', {}, '', 'unrouted');
    await rabbit.queue('billing', {}, 'Order.#');
    const seen = await tapped(rabbit.url);
    await rabbit.send(1);
    await rabbit.send(1, {}, 'User.created');
    await expect.poll(() => seen.events.map(({ type }) => type)).toEqual(['Order.created', 'User.created']);
    expect([await rabbit.count('billing'), await rabbit.count('strays')]).toEqual([1, 1]);
  });

  it('leaves mandatory returns alone, and follows bindings as they come and go', async () => {
    const rabbit = await fresh();
    await rabbit.queue('billing', {}, 'Order.#');
    const seen = await tapped(rabbit.url);
    await Promise.all([once(rabbit.channel, 'return'), rabbit.send(1, { mandatory: true }, 'User.created')]);
    await rabbit.channel.unbindQueue('billing', 'events', 'Order.#');
    await rabbit.channel.bindQueue('billing', 'events', 'User.#');
    const keys = async () =>
      (await rabbit.api('GET', `exchanges/${rabbit.vhost}/events/bindings/source`)).map((one) => one.routing_key);
    await expect.poll(keys).toEqual(['User.#', 'User.#']);
    const headers = { cloudEvents_specversion: '1.0', 'cloudEvents:id': 'u-1', cloudEvents_type: 'com.shop.user' };
    await rabbit.send(1, { headers }, 'User.created');
    await expect.poll(() => seen.events).toMatchObject([{ id: 'u-1', type: 'com.shop.user', data: { n: 1 } }]);
  });

  it('leaves mandatory returns alone where an exchange passes messages on to another', async () => {
    const rabbit = await fresh();
    await rabbit.channel.assertExchange('onward', 'topic');
    await rabbit.channel.bindExchange('onward', 'events', '#');
    await rabbit.queue('billing', {}, 'Order.#', 'onward');
    const seen = await tapped(rabbit.url);
    const returned = once(rabbit.channel, 'return');
    await rabbit.send(1, { mandatory: true }, 'User.created');
    expect((await returned)[0].fields.routingKey).toBe('User.created');
    rabbit.channel.publish('onward', 'Order.elsewhere', Buffer.from('{}'));
    await rabbit.send(1);
    await expect.poll(() => seen.events).toMatchObject([{ type: 'Order.created' }]);
  });

  it('says that other queues may have an event that one full queue refused', async () => {
    const rabbit = await fresh();
    await rabbit.queue('full', { 'x-max-length': 0, 'x-overflow': 'reject-publish' }, '#');
    await rabbit.queue('email', {}, '#');
    const { code, stderr } = await evt(rabbit.words('publish Order.created --yes'));
    expect([code, stderr]).toEqual([1, expect.stringMatching(/did not confirm.*other bound queues may have it/s)]);
    await rabbit.holds('email', 1);
  });

  it("caps the tap, keeps its drops out of others' dead-letter queues, and says that it dropped", async () => {
    const rabbit = await fresh();
    await rabbit.billing({ settings: { 'x-message-ttl': 0, 'x-dead-letter-exchange': 'nowhere' } });
    await rabbit.policy('.*', { 'dead-letter-exchange': 'dead', 'max-length': 5 });
    const running = start(rabbit.words('tail -o data'));
    await running.said('Tailing');
    const taps = async () =>
      (await rabbit.api('GET', `queues/${rabbit.vhost}`)).filter(({ name }) => name.startsWith('evt.'));
    expect((await taps())[0]).toMatchObject({ exclusive: true, arguments: { 'x-max-length': 100_000 } });
    running.child.kill('SIGSTOP');
    for (let n = 0; n < 6000; n++) rabbit.channel.publish('events', 'Order.created', Buffer.alloc(4000, 'x'));
    await rabbit.channel.waitForConfirms();
    running.child.kill('SIGCONT');
    await running.said('RabbitMQ dropped events');
    expect(await rabbit.count('billing.dead')).toBe(0);
    await running.stop('SIGKILL');
    await expect.poll(taps).toEqual([]);
  });

  it('taps again after its connection is cut, and says that there is a gap', async () => {
    const rabbit = await fresh();
    await rabbit.queue('billing', {}, '#');
    const seen = await tapped(rabbit.url, { retriesConnect: true });
    const own = async () =>
      (await rabbit.api('GET', `vhosts/${rabbit.vhost}/connections`)).find(
        (one) => one.client_properties?.connection_name === 'evt',
      );
    await expect.poll(own).toBeDefined();
    await rabbit.api('DELETE', `connections/${encodeURIComponent((await own()).name)}`);
    await expect.poll(() => seen.notices).toEqual([expect.stringContaining('are missing')]);
    await rabbit.send(1);
    await expect.poll(() => seen.events).toHaveLength(1);
  });

  it('refuses the default exchange and history, and asks before a tap that has side effects', async () => {
    const rabbit = await fresh();
    const { plainUrl, management, url } = rabbit;
    const levelOn = async (address: string) => (await (await open(address)).check('tail'))?.level;
    expect(await (await open(`${plainUrl}?management=${management}`)).check('tail')).toMatchObject({
      level: 'no',
      hint: expect.stringContaining('There is events'),
    });
    expect(await levelOn(`${url}&tap=all`)).toBe('side-effects');
    expect(await levelOn(`${plainUrl}?exchange=events`)).toBe('side-effects');
    await expect(tail(await open(url), { last: 5 }, testSignal())).rejects.toMatchObject({ kind: 'unsupported' });
    const [careful, all] = [await tapped(url), await tapped(`${url}&tap=all`)];
    await rabbit.send(1);
    await expect.poll(() => all.events).toHaveLength(1);
    expect(careful).toEqual({ events: [], notices: [expect.stringContaining('No queue is bound')] });
  });

  it('publishes persistent CloudEvents, and fails for one that no queue stored', async () => {
    const rabbit = await fresh();
    await rabbit.queue('billing', { 'x-max-length': 2, 'x-overflow': 'reject-publish' }, 'Order.#');
    const broker = await open(rabbit.url);
    const [small, large] = [event('é'), event(2, { data: 'x'.repeat(1_000_000), target: 'billing' })];
    await expect(publish(broker, [event(0, { type: 'User.created' })])).rejects.toThrow('no queue is bound');
    await expect(publish(broker, [event(0, { type: 'x'.repeat(256) })])).rejects.toThrow('255 bytes');
    await publish(broker, [small, large]);
    await expect(publish(broker, [event(3)])).rejects.toThrow('a queue refused it');
    const [first, second] = await rabbit.drain('billing');
    expect(first.properties).toMatchObject({
      messageId: 'é',
      deliveryMode: 2,
      contentType: 'application/cloudevents+json',
    });
    expect([first.content.equals(small.bytes), second.content.equals(large.bytes)]).toEqual([true, true]);
  });

  it('counts ready and unacknowledged messages at once', async () => {
    const rabbit = await fresh();
    await rabbit.billing();
    await rabbit.channel.assertQueue('private', { exclusive: true });
    await rabbit.send(2);
    await rabbit.reject('billing', 2);
    await rabbit.send(5);
    const broker = await open(rabbit.url);
    expect(await listSubscriptions(broker)).toMatchObject([
      { name: 'billing', patterns: ['Order.**'], pending: 5, pendingExact: true, dead: 2, workers: 0 },
      { name: 'private', pending: 0 },
    ]);
    const held = [];
    await rabbit.channel.prefetch(2);
    await rabbit.channel.consume('billing', (message) => held.push(message));
    await expect.poll(() => findSubscription(broker, 'billing')).toMatchObject({ pending: 5, inFlight: 2, workers: 1 });
    expect(numbersOf(held)).toEqual([1, 2]);
  });

  it('names what stops it, and never shows a password', async () => {
    const { plainUrl, url, management, api, vhost, queue } = await fresh();
    await queue('billing', {}, '#');
    await api('PUT', 'users/looker', { password: 'hunter2', tags: '' });
    await api('PUT', `permissions/${vhost}/looker`, { configure: '', write: '', read: '.*' });
    const as = (login: string) => url.replace('//', `//${login}@`);
    for (const [words, address, code, text] of [
      ['sub list', as('guest:hunter2'), 3, 'refused the login'],
      ['sub list', as('looker:hunter2'), 3, 'monitoring tag'],
      ['publish a.b', as('looker:hunter2'), 3, "exchange 'events'"],
      ['sub list', `${plainUrl}-not?management=${management}`, 3, 'virtual host'],
      ['sub list', plainUrl, 2, 'management='],
    ]) {
      const { stderr, code: actual } = await evt([...words.split(' '), '--url', address]);
      expect([actual, stderr]).toEqual([code, expect.stringContaining(text)]);
      expect(stderr).not.toContain('hunter2');
    }
  });
}
