import fc from 'fast-check';
import { expect, it } from 'vitest';
import { LiveFeed } from '../../src/brokers/operated/live-feed.js';
import { parseAddress } from '../../src/brokers/rabbitmq/address.js';
import { EventLines } from '../../src/core/events/event-lines.js';
import { bodyOfEvent, eventOfMessage } from '../../src/core/events/foreign.js';
import { eventsOf } from '../../src/core/events/stored-event.js';
import { testSignal } from '../support/broker.js';

it('shows any message as one line of JSON that keeps its attributes and its bytes', () => {
  const text = fc.string({ unit: 'binary' });
  const message = fc.record({
    body: fc.oneof(fc.uint8Array(), fc.json(), text).map((body) => Buffer.from(body)),
    id: text,
    source: fc.constantFrom('/a', '/"b"'),
    type: fc.constantFrom('a', 'é\n'),
    time: fc.option(fc.integer({ min: 1.8e12, max: 1.8e12 + 2500 }), { nil: undefined }),
    contentType: fc.constantFrom(undefined, 'application/json', 'text/plain', 'image/png'),
  });
  fc.assert(
    fc.property(fc.array(message), (messages) => {
      const lines = new EventLines();
      for (const one of messages) lines.addMessage(one);
      const events = eventsOf(lines.take());
      expect(events.map(({ json }) => json)).toEqual(messages.map((one) => eventOfMessage(one).json));
      for (const [index, { id, source, type, time, contentType, body }] of messages.entries()) {
        const shown = JSON.parse(events[index].json);
        expect([shown.id, shown.source, shown.type, shown.datacontenttype]).toEqual([id, source, type, contentType]);
        expect(shown.time).toBe(time && new Date(time).toISOString());
        if (/^(text|image)/.test(contentType)) expect(bodyOfEvent(events[index])).toEqual(body);
      }
    }),
  );
});

it('drops the oldest events for a reader that falls behind, and says how many', async () => {
  const feed = new LiveFeed({ count: 10, bytes: 1e6 }, {}, { count: 30, bytes: 1e6 });
  for (let n = 1; n <= 100; n++) feed.push({ body: Buffer.alloc(0), id: String(n), source: '/s', type: 't' });
  const { value: page } = await feed.pages(testSignal()).next();
  expect([eventsOf(page.lines)[0].id, page.notice]).toEqual(['71', expect.stringContaining('70 events were dropped')]);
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
