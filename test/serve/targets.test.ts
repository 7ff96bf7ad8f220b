import { describe, expect, it } from 'vitest';
import { drained, open, readIds, subscribe, work } from '../support/broker.js';
import { FULL_BROKERS } from '../support/brokers.js';
import { evt, ok } from '../support/cli.js';
import { writeInHome } from '../support/files.js';
import { client } from '../support/sdk-client.js';
import { BATCH, bareSocket, cloudEvent, serving } from './support.js';

const UNDELIVERABLE = [
  [{ target: 'production' }, 'There is no subscription "production"'],
  [{ target: 'billing', type: 'User.created' }, 'billing takes Order.*, so it would never receive User.created'],
  [{ target: 'large' }, 'large takes only some events (where data.total > 100)'],
] as const;

async function withSubscriptions(broker) {
  await subscribe(broker, 'billing', { patterns: ['Order.*'] });
  await subscribe(broker, 'large', { where: 'data.total > 100' });
  return broker;
}
const linesOf = (...events) => events.map((one) => `${JSON.stringify(one)}\n`).join('');

describe.each(FULL_BROKERS)('an event with a target, on %s', (_, freshUrl) => {
  async function prepared() {
    const url = await freshUrl();
    return { url, env: { EVT_URL: url }, broker: await withSubscriptions(await open(url)) };
  }

  it('goes from a file to that subscription alone', async () => {
    const { broker, env } = await prepared();
    const data = { total: 500 };
    const input = linesOf(cloudEvent(1, { target: 'billing', data }), cloudEvent(2, { target: 'large', data }));
    await ok('publish --file -', { input, env });
    for (const [name, id] of Object.entries({ billing: '1', large: '2' })) {
      const { seen } = await work(broker, name);
      await drained(broker, name);
      expect(seen).toEqual([id]);
    }
  });

  it('stops a file before anything is stored, and a pipe at that event', async () => {
    const { broker, env } = await prepared();
    for (const [attributes, words] of UNDELIVERABLE) {
      const path = writeInHome('events.jsonl', linesOf(cloudEvent(1), cloudEvent(2, attributes)));
      const { code, stderr } = await evt(['publish', '--file', path], { env });
      expect([code, stderr]).toEqual([2, expect.stringContaining(`event 2: ${words}`)]);
    }
    expect(await readIds(broker)).toEqual([]);
    const input = linesOf(cloudEvent(1), cloudEvent(2, { target: 'production' }), cloudEvent(3));
    expect(await evt('publish --file -', { input, env })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('"target" names the only subscription'),
    });
    expect(await readIds(broker)).toEqual(['1']);
  });

  it('is refused from flags and from the SDK', async () => {
    const { broker, env, url } = await prepared();
    for (const words of ['publish A.b --ext target=production', 'request A.b --ext target=production'])
      expect(await evt(words, { env })).toMatchObject({ code: 2, stderr: expect.stringContaining('no subscription') });
    const { send, emit, appendToStream } = client({ url });
    const extensions = { target: 'production' };
    await expect(send('A.b', {}, { extensions })).rejects.toThrow('no subscription');
    await expect(send('A.b', { total: 1 }, { to: 'large' })).rejects.toThrow('only some events');
    await expect(emit({ event: { with: { type: 'A.b', ...extensions } } })).rejects.toThrow('no subscription');
    await expect(appendToStream('a-1', [{ type: 'A.b', data: {}, extensions }])).rejects.toThrow('no subscription');
    expect(await readIds(broker)).toEqual([]);
  });
});

describe('an event whose target would not receive it', () => {
  it.each(UNDELIVERABLE)('is refused over HTTP and both sockets: %j', async (attributes, words) => {
    const { broker, post, url } = await serving();
    await withSubscriptions(broker);
    const [good, bad] = [cloudEvent(1), cloudEvent(2, attributes)];
    expect(await post([good, bad], { headers: BATCH })).toMatchObject({
      status: 400,
      body: { error: expect.stringContaining(`Event 2: ${words}`) },
    });
    const { call } = await bareSocket(url, 'evt.v1');
    expect((await call('writer.append', [], linesOf(bad))).error.message).toContain(words);
    expect(await readIds(broker)).toEqual([]);

    const { socket, closed } = await bareSocket(`${url}/events`, 'cloudevents.json');
    for (const one of [good, bad]) socket.send(JSON.stringify(one));
    expect(await closed).toMatchObject({ code: 1007, reason: expect.stringContaining(`Event 2: ${words}`) });
    expect(await readIds(broker)).toEqual(['1']);
  });
});
