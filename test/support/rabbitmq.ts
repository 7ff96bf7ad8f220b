import { join } from 'node:path';
import { connect } from 'amqplib';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { freePort } from './free-port.js';
import { CACHE, PROGRAMS } from './programs.js';
import { startRabbitMq } from './rabbitmq-server.js';

export const RABBITMQ = {
  3: { program: PROGRAMS['RabbitMQ 3'] },
  4: { program: PROGRAMS['RabbitMQ 4'], erlang: join(CACHE, 'rabbitmq-4.2.5/bin') },
};

export const hasRabbitMq = (version: 3 | 4) => RABBITMQ[version].program !== undefined;

export const QUORUM = { 'x-queue-type': 'quorum' };

/** Runs one server for a suite. The returned function creates a new virtual host for a test. */
export function useRabbitMq(version: 3 | 4, settings = {}) {
  let server: Awaited<ReturnType<typeof startRabbitMq>>;
  let made = 0;
  beforeAll(async () => {
    server = await startRabbitMq({ ...RABBITMQ[version], ...settings, freePort });
  });
  afterAll(() => server?.stop());

  return async function virtualHost() {
    const { port, management, api } = server;
    const vhost = `shop-${++made}`;
    await api('PUT', `vhosts/${vhost}`);
    await api('PUT', `permissions/${vhost}/guest`, { configure: '.*', write: '.*', read: '.*' });
    const plainUrl = `amqp://127.0.0.1:${port}/${vhost}`;
    const connection = await connect(plainUrl, { noDelay: true });
    connection.on('error', () => undefined);
    onTestFinished(() => connection.close().catch(() => undefined));
    const channel = await connection.createConfirmChannel();
    await channel.assertExchange('events', 'topic');
    const url = `${plainUrl}?exchange=events&management=${management}`;
    const count = async (queue: string) => (await channel.checkQueue(queue)).messageCount;
    const rabbit = {
      vhost,
      api,
      management,
      plainUrl,
      url,
      connection,
      channel,
      count,
      holds: (queue: string, expected: number) => expect.poll(() => count(queue)).toBe(expected),
      words: (text: string, ...more: string[]) => [...text.split(' '), ...more, '--url', url],
      policy: (pattern: string, definition: object) => api('PUT', `policies/${vhost}/policy`, { pattern, definition }),
      async queue(name: string, settings = {}, key?: string, exchange = 'events') {
        await channel.assertQueue(name, { arguments: settings });
        if (key !== undefined) await channel.bindQueue(name, exchange, key);
      },
      /** Declares the queue `billing`, which is bound to `Order.#` and dead-letters to `billing.dead`. */
      async billing({ dlq = {}, settings = {} } = {}) {
        await channel.assertExchange('dead', 'fanout');
        await rabbit.queue('billing.dead', dlq, '', 'dead');
        await rabbit.queue('billing', { 'x-dead-letter-exchange': 'dead', ...settings }, 'Order.#');
      },
      /** Publishes `{"n":1}` and so on. */
      async send(total: number, options = {}, key = 'Order.created') {
        for (let n = 1; n <= total; n++) channel.publish('events', key, Buffer.from(`{"n":${n}}`), options);
        await channel.waitForConfirms();
      },
      /** Rejects `total` messages, and waits until the dead-letter queue has them. */
      async reject(queue: string, total: number, dlq = 'billing.dead') {
        const before = await count(dlq);
        let left = total;
        await new Promise<void>((resolve) => {
          const rejectOne = (message) => {
            channel.reject(message, false);
            if (--left === 0) resolve();
          };
          channel.consume(queue, rejectOne, { consumerTag: 'failing' });
        });
        await channel.cancel('failing');
        await rabbit.holds(dlq, before + total);
      },
      async drain(queue: string) {
        const messages = [];
        const next = () => channel.get(queue, { noAck: true });
        for (let message = await next(); message; message = await next()) messages.push(message);
        return messages;
      },
    };
    return rabbit;
  };
}

export const numbersOf = (messages) => messages.map(({ content }) => JSON.parse(content).n);
