import { TimeoutError } from '@nats-io/transport-node';
import { describe, expect } from 'vitest';
import { subjectMatches } from '../../../src/brokers/nats/wire/subjects.js';
import { open } from '../../support/broker.js';
import { NATS_SERVER, natsClient, startNats } from '../../support/nats.js';
import { USES_NEWEST } from '../../support/programs.js';
import { conservesMessages } from './property.js';

describe.skipIf(!NATS_SERVER)('on a NATS stream', () =>
  conservesMessages(async (random) => {
    const server = await startNats();
    const { connection, client, manager } = await natsClient(server.url);
    // With interest retention, nats-server 2.9 drops an exhausted message once the other consumers acknowledge it.
    const retention = random.oneOf('limits', 'limits', 'workqueue', USES_NEWEST ? 'interest' : 'workqueue');
    const transforms = random.oneOf(true, false) && USES_NEWEST;
    const subject_transform = transforms ? { src: 'orders.>', dest: 'orders.eu.>' } : undefined;
    await manager.streams.add({ name: 'ORDERS', subjects: ['orders.>'], retention, subject_transform });
    const kinds = ['paid', 'sent'];
    // The consumers of a work queue may not overlap.
    const consumers = ['billing', 'shipping'].map((name, index) => ({
      name,
      kind: retention === 'workqueue' ? kinds[index] : random.oneOf('*', ...kinds),
      deliveries: 1 + random.below(2),
      // Only a stream with limits retention keeps a terminated message.
      answer: retention === 'limits' ? random.oneOf('-NAK', '+TERM') : '-NAK',
    }));
    for (const { name, kind, deliveries } of consumers)
      await manager.consumers.add('ORDERS', {
        durable_name: name,
        ack_policy: 'explicit',
        max_deliver: deliveries,
        filter_subject: `orders.${transforms ? 'eu.' : ''}${kind}`,
      });
    const url = `${server.url}?stream=ORDERS`;
    await (await open(url)).maintenance.init({ dryRun: false });
    const advisoryCount = async () => (await manager.streams.info('EVT_DLQ_ORDERS')).state.last_seq;
    return {
      url,
      consumers: consumers.map(({ name }) => name),
      // The server confirms a message first, and adds it to its consumers' counts up to some milliseconds later.
      async awaitCounters() {
        const { last_seq } = (await manager.streams.info('ORDERS')).state;
        for (const { name } of consumers) {
          const { delivered, config } = await manager.consumers.info('ORDERS', name);
          let stored = 0;
          for (let seq = delivered.stream_seq + 1; seq <= last_seq; seq++) {
            const message = await manager.streams.getMessage('ORDERS', { seq });
            if (message && subjectMatches(config.filter_subject, message.subject)) stored++;
          }
          const pending = async () => (await manager.consumers.info('ORDERS', name)).num_pending;
          await expect.poll(pending, { interval: 2 }).toBeGreaterThanOrEqual(USES_NEWEST ? stored : 0);
        }
      },
      async publish(n) {
        const kind = random.oneOf(...kinds);
        await client.publish(`orders.${kind}`, `{"n":${n}}`, { msgID: `order-${n}` });
        return consumers.filter((one) => one.kind === '*' || one.kind === kind).map(({ name }) => name);
      },
      async work(name, handle) {
        const { answer } = consumers.find((one) => one.name === name);
        let letters = await advisoryCount();
        const next = () =>
          connection
            .request(`$JS.API.CONSUMER.MSG.NEXT.ORDERS.${name}`, '{"batch":1,"expires":20000000}', {
              noMux: true,
              timeout: 2000,
            })
            // nats-server 2.9 does not answer a pull that expires just as a message arrives.
            .catch((error) => (error instanceof TimeoutError ? next() : Promise.reject(error)));
        for (;;) {
          for (let message = await next(); message.reply; message = await next()) {
            const isFirst = message.reply.split('.')[4] === '1';
            const fails = !isFirst || handle(message.json()) === 'fails';
            if (fails && isFirst) letters++;
            await connection.request(message.reply, fails ? answer : '+ACK', { timeout: 30_000 });
          }
          const { num_pending, num_ack_pending } = await manager.consumers.info('ORDERS', name);
          if (num_pending + num_ack_pending === 0) break;
        }
        await expect.poll(advisoryCount, { interval: 2 }).toBe(letters);
      },
    };
  }),
);
