import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { buildEvent } from '../../src/core/events/build.js';
import { appendToStream } from '../../src/core/streams/append.js';
import { TYPES_RECORD } from '../../src/core/validation/event-types.js';
import { idsTo, open, testSignal } from '../support/broker.js';
import { evt, json, ok, start } from '../support/cli.js';
import { client } from '../support/sdk-client.js';

const added = (n) => ({ type: 'Cart.added', data: { n } });
const sum = { initialState: () => 0, evolve: (total, { data }) => total + data.n };

describe('appendToStream', () => {
  it('gives the version and position, and checks the version that it is given', async () => {
    const { appendToStream, readStream, send } = client();
    const append = (expectedVersion) => appendToStream('cart-1', [added(1), added(2)], { expectedVersion });
    await expect(append('exists')).rejects.toMatchObject({ kind: 'conflict', facts: { actualVersion: null } });
    await send('Other.thing');
    expect(await append('none')).toEqual({ version: 1, position: '3', duplicates: 0 });
    for (const stale of ['none', 0, 2])
      await expect(append(stale)).rejects.toMatchObject({ facts: { actualVersion: 1 } });
    expect([await append(1), await append('exists'), await append(undefined)].map(({ version }) => version)).toEqual([
      3, 5, 7,
    ]);
    expect((await readStream('cart-1')).events).toHaveLength(8);
  });

  it('can be retried when its events have ids, and does nothing without events', async () => {
    const { appendToStream } = client();
    const first = () => appendToStream('s', { ...added(1), id: 'a' }, { expectedVersion: 'none' });
    await first();
    await appendToStream('s', added(2));
    expect(await first()).toMatchObject({ version: 0, duplicates: 1 });
    expect(await appendToStream('s', [], { expectedVersion: 1 })).toMatchObject({ version: 1, position: undefined });
  });

  it('stores none when one event is invalid, delayed or badly given', async () => {
    const { appendToStream, readStream } = client();
    await (await open()).records.write({ ...TYPES_RECORD, value: '{"Cart.added":{"rules":{"n":["min 1"]}}}' });
    await expect(appendToStream('s', [added(1), added(0)])).rejects.toThrow('not valid');
    await expect(appendToStream('s', [added(1), { ...added(1), delay: 5 }])).rejects.toThrow('cannot be delayed');
    await expect(appendToStream('s', added(1), 3)).rejects.toThrow('{ expectedVersion }');
    await expect(appendToStream('s', added(1), { expectedVersion: -1 })).rejects.toThrow('not a version');
    await expect(appendToStream('', added(1))).rejects.toThrow('cannot name a stream');
    expect(await readStream('s')).toEqual({ events: [], version: 'none', exists: false });
  });

  it('is refused in a child of a read-only command', async () => {
    vi.stubEnv('EVT_READ_ONLY', '1');
    onTestFinished(() => void vi.unstubAllEnvs());
    await expect(client().appendToStream('s', added(1))).rejects.toMatchObject({ kind: 'denied' });
  });

  it('keeps racing batches whole on a server, without an expected version', async () => {
    const embedded = await open();
    const server = { ...embedded, traits: { ...embedded.traits, embedded: false } };
    const pair = () => [1, 2].map(() => buildEvent({ type: 'A.b', stream: 's' }));
    const results = await Promise.all([1, 2, 3].map(() => appendToStream(server, 's', pair())));
    expect(results.map(({ version }) => version).sort()).toEqual([1, 3, 5]);
  });
});

describe('reading a stream', () => {
  it('gives its own events exactly, over many pages, and any range of them', async () => {
    const { appendToStream, readStream, aggregateStream } = client();
    await appendToStream('cart-10', added(9007199254740993n));
    await appendToStream('cart-1', idsTo(4500).map(Number).map(added));
    expect(await aggregateStream('cart-1', sum)).toEqual({ state: (4500 * 4501) / 2, version: 4499, exists: true });
    const { events, version } = await readStream('cart-1', { from: 1999, to: 2001 });
    expect(events.map(({ data, metadata }) => [data.n, metadata.streamVersion])).toEqual([
      [2000, 1999],
      [2001, 2000],
      [2002, 2001],
    ]);
    expect(version).toBe(2001);
    expect(await aggregateStream('cart-1', { ...sum, from: 4500 })).toMatchObject({ state: 0, version: 4499 });
    expect((await readStream('cart-10')).events).toMatchObject([{ stream: 'cart-10', data: { n: 9007199254740993n } }]);
    await expect(aggregateStream('cart-1', { ...sum, evolve() {} })).rejects.toThrow('must return the state');
  });
});

it('builds no state from a stream whose start was pruned', async () => {
  const { appendToStream, aggregateStream, readStream } = client();
  await appendToStream('cart-1', [added(1), added(2)]);
  const scope = { before: Date.now() + 1000, patterns: ['*'], streams: ['cart-1'], dryRun: false };
  await (await open()).maintenance.prune(scope, testSignal());
  await expect(aggregateStream('cart-1', sum)).rejects.toThrow('no longer has version 0');
  await appendToStream('cart-1', added(4), { expectedVersion: (await readStream('cart-1')).version });
  await expect(aggregateStream('cart-1', sum)).rejects.toThrow('no longer has version 0');
  expect(await aggregateStream('cart-1', { ...sum, from: 2 })).toMatchObject({ state: 4, version: 2 });
});

describe('the commands', () => {
  it('let exactly one of many processes append at a version, and tell the others the actual one', async () => {
    await ok('publish A.b --stream order-1 --expect-version none');
    const racers = await Promise.all(
      idsTo(8).map(() => evt('publish A.b --stream order-1 --expect-version 0 -o json')),
    );
    expect(racers.map(({ code }) => code).sort()).toEqual([0, 5, 5, 5, 5, 5, 5, 5]);
    for (const { stderr } of racers.filter(({ code }) => code === 5)) expect(JSON.parse(stderr).actualVersion).toBe(1);
    expect(await json('stream list')).toMatchObject([{ name: 'order-1', category: 'order', version: 1 }]);
  });

  it('refuse a delay in a stream, and a stream that does not exist', async () => {
    const results = [await evt('publish A.b --stream s --delay 1s'), await evt('stream read s')];
    expect(results.map(({ code, stderr }) => [code, stderr])).toEqual([
      [2, expect.stringContaining('cannot be delayed')],
      [2, expect.stringContaining('There is no stream "s"')],
    ]);
  });

  it('list, read and tail by stream and by category', async () => {
    const { appendToStream } = client();
    const live = start('tail --category order --count 4');
    await live.said('Tailing');
    for (const [n, stream] of ['order-1', 'orders-1', 'order-10', 'order', 'order-1'].entries())
      await appendToStream(stream, added(n));
    await live.ended;
    const numbers = (records) => records.map(({ data }) => data.n);
    expect(numbers(live.records)).toEqual([0, 2, 3, 4]);
    expect(numbers(await json('tail --stream order-1 --no-follow'))).toEqual([0, 4]);
    expect(await json('stream read order-1 --from 1 --meta')).toMatchObject([{ streamVersion: 1, position: '5' }]);
    expect((await json('stream list --category order')).map(({ name }) => name)).toEqual([
      'order',
      'order-1',
      'order-10',
    ]);
  });

  it('stop a long table and say so, while JSON gives all', async () => {
    const { appendToStream } = client();
    await Promise.all(idsTo(2100).map((id) => appendToStream(`cart-${id}`, added(1))));
    const table = await ok('stream list');
    expect([table.lines.length, table.stderr]).toEqual([51, expect.stringContaining('Showing the first 50')]);
    expect(new Set((await json('stream list')).map(({ name }) => name)).size).toBe(2100);
  });
});
