import { headers, TimeoutError } from '@nats-io/transport-node';
import { expect } from 'vitest';
import { open } from '../../support/broker.js';
import { natsClient, startNats } from '../../support/nats.js';

export const numbered = (count: number) => Array.from({ length: count }, (_, index) => `{"n":${index + 1}}`);

/** Starts a server with the stream ORDERS and its consumer `billing`, which gives up after one delivery. */
export async function orders(config = {}, serverConfig = '') {
  const server = await startNats(serverConfig);
  const { connection, client, manager } = await natsClient(server.url);
  await manager.streams.add({ name: 'ORDERS', subjects: ['orders.>'], ...config });
  const url = `${server.url}?stream=ORDERS`;
  const at = {
    server,
    url,
    connection,
    manager,
    isAtLeast: (minor: number) => Number(connection.info.version.split('.')[1]) >= minor,
    words: (text: string, ...more: string[]) => [...text.split(' '), ...more, '--url', url],
    consumer: (name: string, more = {}) =>
      manager.consumers.add('ORDERS', { durable_name: name, ack_policy: 'explicit', max_deliver: 1, ...more }),
    send(body: string | Buffer, given: Record<string, string> = {}, subject = 'orders.created') {
      const all = headers();
      for (const [name, value] of Object.entries(given)) all.set(name, value);
      return client.publish(subject, body, { headers: all });
    },
    async fill(count: number) {
      for (const body of numbered(count)) await at.send(body);
    },
    /** Pulls every message that is ready for the consumer, and replies to each with `answer`. */
    async drain(name: string, answer = '+ACK') {
      const messages = [];
      for (;;) {
        const subject = `$JS.API.CONSUMER.MSG.NEXT.ORDERS.${name}`;
        const reply = await connection
          .request(subject, '{"batch":1,"expires":100000000}', { noMux: true, timeout: 5000 })
          .catch((error) => (error instanceof TimeoutError ? undefined : Promise.reject(error)));
        // nats-server 2.9 does not answer a pull that expires just as a message arrives.
        if (!reply) continue;
        if (!reply.reply) return messages;
        const given = Object.fromEntries([...(reply.headers ?? [])].map(([key, [value]]) => [key, value]));
        messages.push({ body: Buffer.from(reply.data), headers: given });
        await connection.request(reply.reply, answer, { timeout: 30_000 });
      }
    },
    async initAdvisories() {
      await (await open(url)).maintenance.init({ dryRun: false });
    },
    async fail(count: number, answer = '-NAK') {
      const advisoryCount = async () => (await manager.streams.info('EVT_DLQ_ORDERS')).state.last_seq;
      const before = await advisoryCount();
      await expect.poll(() => at.drain('billing', answer).then(advisoryCount)).toBe(before + count);
    },
    consumerNames: async () => (await manager.consumers.list('ORDERS').next()).map(({ name }) => name),
  };
  await at.consumer('billing');
  return at;
}
