import { describe, expect } from 'vitest';
import { hasRabbitMq, numbersOf, QUORUM, useRabbitMq } from '../../support/rabbitmq.js';
import { conservesMessages, type Random } from './property.js';

const KEYS = { billing: 'order.paid', shipping: 'parcel.sent' };
const backTo = (queue: string) => ({ 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': queue });

/** Gives each work queue a dead-letter exchange of a random kind, with a dead-letter queue behind the exchange. */
async function declareTopology(rabbit, random: Random) {
  const kind = random.oneOf('direct', 'direct with a key', 'topic', 'fanout', 'headers', 'default');
  const setBy = random.oneOf('arguments', 'policy', ...(/default|key/.test(kind) ? [] : ['a policy for all']));
  const isShared = kind === 'fanout' || random.oneOf(true, false);
  const dlqSettings = random.oneOf({}, {}, QUORUM);
  const suffix = random.oneOf('dlq', 'failures');
  const exchange = kind === 'default' ? '' : 'dlx';
  if (exchange) await rabbit.channel.assertExchange(exchange, kind.split(' ')[0]);
  const dlqs = {};
  for (const [name, key] of Object.entries(KEYS)) {
    const dlq = `${isShared ? 'all' : name}.${suffix}`;
    const fixedKey = { default: dlq, 'direct with a key': name }[kind];
    const settings = { 'dead-letter-exchange': exchange, ...(fixedKey && { 'dead-letter-routing-key': fixedKey }) };
    const given = Object.fromEntries(
      Object.entries(setBy === 'arguments' ? settings : {}).map(([setting, value]) => [`x-${setting}`, value]),
    );
    await rabbit.queue(dlq, dlqSettings);
    if (exchange)
      await rabbit.channel.bindQueue(
        dlq,
        exchange,
        fixedKey ?? (kind === 'topic' ? key.replace(/\w+$/, '*') : key),
        kind === 'headers' ? { team: name } : {},
      );
    await rabbit.queue(name, { ...given, ...random.oneOf({}, {}, QUORUM) }, key);
    if (setBy !== 'arguments')
      await rabbit.api('PUT', `policies/${rabbit.vhost}/${setBy === 'policy' ? name : 'all'}`, {
        pattern: setBy === 'policy' ? `^${name}$` : '.*',
        definition: settings,
      });
    dlqs[name] = dlq;
  }
  const hasAudit = /topic|fanout/.test(kind) && random.oneOf(true, false);
  if (hasAudit) await rabbit.queue('audit', {}, '#', exchange);
  // A retry queue changes the routing key, so it is used only where dead letters are not routed by that key.
  const retries = /key|fanout|headers|default/.test(kind) && random.oneOf(true, false);
  for (const name of retries ? Object.keys(KEYS) : []) await rabbit.queue(`${name}.retry`, backTo(name));
  return { dlqs, hasAudit, retries, needsTake: dlqSettings === QUORUM };
}

for (const version of [3, 4] as const)
  describe.skipIf(!hasRabbitMq(version))(`on RabbitMQ ${version}`, () => {
    const fresh = useRabbitMq(version);
    conservesMessages(async (random) => {
      const rabbit = await fresh();
      const { channel } = rabbit;
      const { dlqs, hasAudit, retries, needsTake } = await declareTopology(rabbit, random);
      // Two bystanders: a backlog behind a delay queue whose worker is down, and a queue that is named like a key.
      await rabbit.queue('reports', {}, random.oneOf('#', undefined));
      await rabbit.queue(random.oneOf('reports.retry', 'stage'), backTo('reports'));
      const namesake = random.oneOf('order.paid', 'unrelated');
      await rabbit.queue(namesake);
      channel.sendToQueue('reports', Buffer.from('{"n":0}'));
      let rejected = 0;
      let published = 0;
      return {
        url: rabbit.url,
        consumers: Object.keys(KEYS),
        needsTake,
        async publish(n) {
          const name = random.oneOf(...Object.keys(KEYS));
          channel.publish('events', KEYS[name], Buffer.from(`{"n":${n}}`), { headers: { team: name } });
          await channel.waitForConfirms();
          published++;
          return [name];
        },
        async work(name, handle) {
          let letters = await rabbit.count(dlqs[name]);
          for (let retrying = 0; ; ) {
            const message = await channel.get(name);
            if (!message && retrying === 0) break;
            if (!message) continue;
            const { fields, properties, content } = message;
            const isRetry = properties.headers['x-retry-count'] !== undefined;
            // The consumer dispatches on the routing key.
            expect([KEYS[name], ...(retries ? [name] : [])]).toContain(fields.routingKey);
            const fails = isRetry || handle(JSON.parse(content)) === 'fails';
            if (isRetry) retrying--;
            if (fails && retries && !isRetry) {
              channel.sendToQueue(`${name}.retry`, content, {
                expiration: 1,
                headers: { team: name, 'x-retry-count': 1 },
              });
              retrying++;
            } else if (fails) {
              channel.reject(message, false);
              letters++;
              rejected++;
              continue;
            }
            channel.ack(message);
          }
          await rabbit.holds(dlqs[name], letters);
        },
        async settle() {
          const held = async () =>
            (await rabbit.api('GET', `queues/${rabbit.vhost}?disable_stats=true&enable_queue_totals=true`)).filter(
              ({ type, messages_unacknowledged }) => type === 'classic' && messages_unacknowledged > 0,
            );
          await expect.poll(held).toEqual([]);
        },
        async checkBystanders() {
          const reports = numbersOf(await rabbit.drain('reports'));
          expect([[0], Array.from({ length: published + 1 }, (_, n) => n)]).toContainEqual(reports);
          expect(await rabbit.count(namesake)).toBe(0);
          if (hasAudit) await rabbit.holds('audit', rejected);
        },
      };
    });
  });
