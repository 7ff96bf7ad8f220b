import { expect, it } from 'vitest';
import { LiveBuffer } from '../../src/brokers/foreign/live-buffer.js';
import { parseAddress } from '../../src/brokers/rabbitmq/address.js';
import { testSignal } from '../support/broker.js';

it('drops the oldest events for a reader that falls behind, and says how many', async () => {
  const buffer = new LiveBuffer({ count: 10, bytes: 1e6 }, {}, { count: 30, bytes: 1e6 });
  for (let n = 1; n <= 100; n++) buffer.push({ id: String(n) }, 0);
  const { value: page } = await buffer.pages(testSignal()).next();
  expect([page.messages[0].id, page.notice]).toEqual(['71', expect.stringContaining('70 events were dropped')]);
});

it('assumes a management API only beside the usual AMQP port, and keeps logins out of the origin', () => {
  expect(parseAddress('amqps://u:p%40@Host/%2F')).toMatchObject({
    vhost: '/',
    origin: 'amqps://host:5671/',
    management: { url: 'https://host:15671', password: 'p@' },
  });
  expect(parseAddress('amqp://host:5673').management).toBeUndefined();
  expect(parseAddress('amqp://u:p@host/a%2Fb?management=http://m:q@api/api/').origin).toBe(
    'amqp://host:5672/a%2Fb?management=http://api',
  );
});
