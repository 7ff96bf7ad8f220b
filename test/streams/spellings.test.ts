import { describe, expect, it } from 'vitest';
import { FULL_BROKERS } from '../support/brokers.js';
import { json, ok } from '../support/cli.js';
import { client } from '../support/sdk-client.js';

const added = (n) => ({ type: 'Cart.added', data: n });

describe.each(FULL_BROKERS)('on %s', (_, freshUrl) => {
  it('gives processors the same metadata as readStream, on a retry too, and stops at a position', async () => {
    const { appendToStream, readStream, reactor, projector, send } = client({ url: await freshUrl() });
    await send('Other.thing');
    const appended = [];
    for (let n = 0; n < 12; n++) appended.push(await appendToStream('cart-1', added(n)));
    const stopAfter = ({ metadata }) => metadata.globalPosition >= appended[10].lastEventGlobalPosition;
    const [reacted, projected] = [[], []];
    const eachMessage = (event, { attempt }) => {
      if (event.data === 3 && attempt === 1) throw new Error('Once');
      reacted.push({ ...event });
    };
    await reactor({ name: 'r', category: 'cart', initialDelay: 1, eachMessage, stopAfter }).stopped;
    const evolve = (_, event) => projected.push(event);
    await projector({ name: 'p', category: 'cart', initialState: () => 0, evolve, stopAfter }).stopped;
    const events = (await readStream('cart-1')).events.slice(0, 11);
    expect([reacted, projected]).toEqual([events, events]);
    expect(reacted[2].metadata).toMatchObject({
      streamVersion: 2,
      streamPosition: 2,
      streamName: 'cart-1',
      eventId: events[2].id,
      position: appended[2].position,
    });
    expect(JSON.stringify(projected[0])).not.toContain('metadata');
  });

  it('follows $all, $ce- and $et- streams', async () => {
    const url = await freshUrl();
    const { appendToStream, readStream, reactor, send, idle } = client({ url });
    await appendToStream('cart-1', added(1));
    await appendToStream('order-1', { type: 'Order.paid', data: 2 });
    await send('Cart.added', 3);
    const expected = { $all: [1, 2, 3], '$ce-order': [2], '$et-Cart.added': [1, 3] };
    const seen = { $all: [], '$ce-order': [], '$et-Cart.added': [] };
    for (const stream in seen)
      reactor({ name: `of${stream}`, stream, eachMessage: ({ data }) => seen[stream].push(data) });
    await idle();
    expect(seen).toEqual(expected);
    await expect(readStream('$all')).rejects.toThrow('many streams');
    await expect(appendToStream('$ce-order', added(1))).rejects.toThrow('many streams');
  });
});

it('tails a category by its system stream', async () => {
  await ok('publish Order.paid --stream order-1 --data 1');
  await ok('publish Cart.added --stream cart-1 --data 2');
  expect(await json('tail --no-follow --stream $ce-order')).toMatchObject([{ data: 1 }]);
});

it('does not run a handler again when stopAfter throws', async () => {
  const { send, reactor, logged } = client();
  const { position } = await send('A.b', 1);
  const seen = [];
  const processor = reactor({
    name: 'r',
    eachMessage: ({ data }) => seen.push(data),
    stopAfter: (event) => event.no.such,
  });
  await processor.stopped;
  expect([seen, await processor.checkpoint()]).toEqual([[1], position]);
  expect(logged).toEqual([expect.stringContaining('stopAfter threw')]);
});

it("understands Emmett's versions", async () => {
  const { appendToStream, readStream, aggregateStream } = client();
  const append = (expectedStreamVersion) => appendToStream('cart-1', added(1), { expectedStreamVersion });
  await expect(append('STREAM_EXISTS')).rejects.toMatchObject({ kind: 'conflict' });
  expect((await append('STREAM_DOES_NOT_EXIST')).nextExpectedStreamVersion).toBe(0);
  await expect(append(5n)).rejects.toMatchObject({ kind: 'conflict' });
  await appendToStream('cart-1', added(2), { expectedVersion: 0n });
  await append('NO_CONCURRENCY_CHECK');
  const { events, currentStreamVersion } = await readStream('cart-1', { from: 1n });
  expect([events.map(({ data }) => data), currentStreamVersion]).toEqual([[2, 1], 2]);
  const sum = await aggregateStream('cart-1', { initialState: () => 0, evolve: (total, { data }) => total + data });
  expect([sum.state, sum.currentStreamVersion, sum.streamExists]).toEqual([4, 2, true]);
});

it("understands Emmett's starting points, and names evt's word for other options", async () => {
  const { send, reactor, idle, subscription } = client();
  for (const n of [1, 2, 3]) await send('A.b', n);
  async function seenFrom(startFrom) {
    const seen = [];
    const processor = reactor({
      processorId: 'r',
      startFrom,
      batchSize: 2,
      eachMessage: ({ data }) => seen.push(data),
    });
    await idle();
    await processor.stop();
    return seen;
  }
  expect(await seenFrom('END')).toEqual([]);
  expect(await seenFrom('BEGINNING')).toEqual([1, 2, 3]);
  expect(await seenFrom({ lastCheckpoint: 2n })).toEqual([3]);
  await send('A.b', 4);
  expect(await seenFrom('CURRENT')).toEqual([4]);

  const refusalOf = (options) => () => reactor({ name: 'r', eachMessage() {}, ...options });
  expect(refusalOf({ pulling: { batchSize: 1 } })).toThrow("evt's word for it is batchSize");
  expect(refusalOf({ connectionOptions: {} })).toThrow('leave it out');
  expect(refusalOf({ from: { stream: '$all' } })).toThrow('from says where to start');
  expect(() => subscription('s', { events: ['A.b'], deadLetterQueue: 'q' }, () => {})).toThrow(
    "evt's word for it is dlq",
  );
});
