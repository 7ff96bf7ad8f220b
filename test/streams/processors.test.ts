import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { buildEvent } from '../../src/core/events/build.js';
import { publish } from '../../src/core/publishing/publish.js';
import { deleteSubscription, resumeSubscription } from '../../src/core/subscriptions/change.js';
import { findSubscription } from '../../src/core/subscriptions/find.js';
import { gate, idsTo, open } from '../support/broker.js';
import { evt, json, ok, startProgram } from '../support/cli.js';
import { writeInHome } from '../support/files.js';
import { freshNats, NATS_SERVER } from '../support/nats.js';
import { installPackage } from '../support/package.js';
import { application, client } from '../support/sdk-client.js';

const added = (n) => ({ type: 'Cart.added', data: { n } });
const totals = {
  name: 'totals',
  initialState: () => ({ sum: 0 }),
  evolve: ({ sum }, { data }) => ({ sum: sum + data.n }),
};

function recordingReactor(reactor, options) {
  const seen = [];
  return { seen, processor: reactor({ name: 'r', eachMessage: ({ data }) => void seen.push(data.n), ...options }) };
}

describe('a reactor', () => {
  it('takes all events, a stream or a category in order, from where it is told', async () => {
    const { appendToStream, reactor, send, idle } = client();
    const { position } = await appendToStream('cart-1', added(1));
    await appendToStream('cart-2', added(2));
    await send('Other.thing', { n: 3 });
    const each = [
      {},
      { stream: 'cart-1' },
      { category: 'cart' },
      { canHandle: 'Other.*' },
      { from: 'end' },
      { startFrom: position },
    ];
    const all = each.map((options, index) => recordingReactor(reactor, { name: `r${index}`, ...options }));
    await appendToStream('cart-1', added(4));
    await idle();
    expect(all.map(({ seen }) => seen)).toEqual([[1, 2, 3, 4], [1, 4], [1, 2, 4], [3], [4], [2, 3, 4]]);
  });

  it('stops after an event, and starts again from its checkpoint or from anywhere', async () => {
    const { appendToStream, reactor, idle } = client();
    await appendToStream('s', idsTo(500).map(Number).map(added));
    const { seen, processor } = recordingReactor(reactor, { stopAfter: ({ data }) => data.n === 300 });
    await processor.stopped;
    expect([seen.length, await processor.checkpoint(), processor.isActive()]).toEqual([300, '300', false]);
    await processor.start();
    await idle();
    expect(seen.splice(0)).toEqual(idsTo(500).map(Number));
    await processor.start({ startFrom: '498' });
    await idle();
    await processor.stop();
    await appendToStream('s', added(501));
    await processor.start({ startFrom: 'end' });
    await appendToStream('s', added(502));
    await idle();
    expect(seen).toEqual([499, 500, 502]);
  });

  it('can be stopped before it has started, and refuses options that would break its order', async () => {
    const { appendToStream, reactor } = client();
    await appendToStream('s', added(1));
    const { seen, processor } = recordingReactor(reactor, {});
    await processor.stop();
    expect([seen, await processor.checkpoint()]).toEqual([[], '0']);
    expect(() => recordingReactor(reactor, { concurrency: 5 })).toThrow('no option "concurrency"');
  });
});

describe('a projector', () => {
  it('keeps documents that commands and other clients can read, and is rebuilt by a seek while it runs', async () => {
    const { appendToStream, projector, reactor, idle } = client();
    let factor = 1;
    const evolve = ({ sum }, { data }) => (data.n === 0 ? null : { sum: sum + data.n * factor });
    const carts = projector({ ...totals, evolve });
    recordingReactor(reactor, {});
    await appendToStream('cart-1', [added(1), added(2)]);
    await appendToStream('cart-2', [added(5), added(0)]);
    await idle();
    expect([await carts.list(), await carts.get('cart-2')]).toEqual([
      [{ id: 'cart-1', document: { sum: 3 } }],
      undefined,
    ]);
    expect((await json('sub list')).map(({ role }) => role)).toEqual(['reactor', 'projector']);
    factor = 10;
    await ok('sub seek totals --to beginning --yes');
    await idle();
    expect(await json('stream documents totals')).toEqual([{ id: 'cart-1', document: { sum: 30 } }]);
    expect(await client().readDocument('totals', 'cart-1')).toEqual({ sum: 30 });
    await expect(client().readDocuments('totls')).rejects.toThrow('There is no projector');
    expect((await evt('sub run totals --exec true')).code).toBe(2);
    await expect(carts.start({ startFrom: '1' })).rejects.toThrow('would apply events twice');
  });

  it('pauses at an event that it cannot apply, and keeps nothing of the failed attempts', async () => {
    const { appendToStream, projector, idle } = client();
    const broker = await open();
    const shared = { sum: 0 };
    let broken = true;
    const evolve = (state, { data }) => {
      state.sum += data.n;
      if (broken && data.n === 2) throw new Error('boom');
      return state;
    };
    const carts = projector({ ...totals, initialState: () => shared, evolve, retry: { initialDelay: 1 } });
    await appendToStream('cart-1', [1, 2, 4].map(added));
    await appendToStream('cart-2', added(8));
    await expect.poll(async () => (await findSubscription(broker, 'totals')).pause?.reason).toMatch('boom');
    await expect.poll(() => carts.list()).toEqual([{ id: 'cart-1', document: { sum: 1 } }]);
    await expect.poll(() => carts.isActive()).toBe(false);
    broken = false;
    await resumeSubscription(broker, 'totals');
    await expect.poll(() => carts.isActive()).toBe(true);
    await idle();
    expect((await carts.list()).map(({ document }) => document.sum)).toEqual([7, 8]);
  });

  it('ignores the late result of an attempt that timed out', async () => {
    const { appendToStream, projector, idle } = client();
    const late = gate();
    const evolve = async ({ sum }, { data }, { attempt }) => {
      if (data.n === 1 && attempt === 1) return late.opened.then(() => ({ sum: 1000 }));
      late.open();
      return { sum: sum + data.n };
    };
    const carts = projector({ ...totals, evolve, timeout: 100, retry: { initialDelay: 1, maxAttempts: 50 } });
    await appendToStream('cart-1', [1, 2].map(added));
    await idle();
    expect(await carts.get('cart-1')).toEqual({ sum: 3 });
  });

  it('starts afresh after it was deleted, and does not take over a subscription', async () => {
    const { appendToStream, projector, on, idle } = client();
    await appendToStream('cart-1', added(1));
    const carts = projector(totals);
    await idle();
    await carts.stop();
    await deleteSubscription(await open(), 'totals');
    await carts.start();
    await idle();
    expect(await carts.get('cart-1')).toEqual({ sum: 1 });
    await on('*', () => undefined, { name: 'plain' }).unsubscribe();
    await expect(projector({ ...totals, name: 'plain' }).ready).rejects.toThrow('is already a subscription');
  });

  it.each(['embedded', ...(NATS_SERVER ? ['NATS'] : [])])(
    'ends with the same documents when killed at random: %s',
    async (kind) => {
      const count = 1100;
      const env = { EVT_URL: kind === 'NATS' ? await freshNats() : undefined };
      const broker = await open(env.EVT_URL);
      const draft = (n) => ({ type: 'A.b', stream: `cart-${(n * n) % 37}`, payload: { json: `{"n":${n}}` } });
      await publish(
        broker,
        idsTo(count).map((n) => buildEvent(draft(Number(n)))),
      );
      const fold = `({ hash, count }, { data }) => ({ hash: (hash * 31 + data.n) % 1000003, count: count + 1 })`;
      const program = (name, dieAfter) =>
        application(
          `let left = Number(process.env.DIE_AFTER);
         evt.projector({
           name: process.env.NAME, maxAttempts: 100, initialState: () => ({ hash: 0, count: 0 }),
           async evolve(state, event) {
             if (event.data.n % 40 === 0) await new Promise((resolve) => setTimeout(resolve, 3));
             if (--left === 0) process.kill(process.pid, 'SIGKILL');
             return (${fold})(state, event);
           },
         });
         await evt.idle({ timeout: '2m' });
         await evt.close();`,
          { env: { ...env, NAME: name, DIE_AFTER: String(dieAfter) } },
        );
      const run = async (...starters) => {
        const started = starters.map((start) => start());
        await Promise.all(started.map(({ ended }) => ended));
        return started.map(({ code }) => code);
      };
      expect(await run(program('calm', -1))).toEqual([0]);
      for (const [first, second] of fc.sample(
        fc.tuple(fc.nat(130), fc.nat(130)).filter(([a, b]) => a > 20 && b > 20),
        kind === 'NATS' ? 2 : 4,
      ))
        expect(await run(program('killed', first), program('killed', second))).toEqual([null, null]);
      expect((await findSubscription(broker, 'killed')).handled).toBeGreaterThan(0);
      expect(await run(program('killed', -1))).toEqual([0]);
      const documents = await json('stream documents killed', { env });
      expect(documents).toEqual(await json('stream documents calm', { env }));
      expect(documents.reduce((sum, { document }) => sum + document.count, 0)).toBe(count);
    },
  );
});

it('runs the read-model example from the packed package', async () => {
  const example = startProgram('node', ['examples/read-model/carts.mjs'], { env: installPackage() });
  await example.ended;
  expect([example.code, example.stderr]).toEqual([0, '']);
  expect(example.lines).toEqual([
    'cart-2 is checked out, so Cart.itemAdded is turned down',
    'cart-1: 3 items, 2100 cents',
  ]);
});

it('runs a reactor that evt.yaml created with its role, and refuses one that it created without', async () => {
  const { send, reactor, idle } = client();
  await send('Order.paid', 1);
  writeInHome(
    'evt.yaml',
    'subscriptions: { mailer: { patterns: Order.*, role: reactor }, plain: { patterns: Order.* } }',
  );
  await ok('apply --yes');
  const seen = [];
  await expect(reactor({ name: 'plain', eachMessage() {} }).ready).rejects.toThrow('is already a subscription');
  reactor({ name: 'mailer', canHandle: 'Order.*', eachMessage: ({ data }) => seen.push(data) });
  await idle();
  expect(seen).toEqual([1]);
});
