import { describe, expect, it, onTestFinished } from 'vitest';
import { reconnectDelayMs } from '../../src/brokers/remote/reconnecting-client.js';
import { eventsOf } from '../../src/core/events/stored-event.js';
import { publish } from '../../src/core/publishing/publish.js';
import { tail } from '../../src/core/reading/tail.js';
import { pauseSubscription } from '../../src/core/subscriptions/change.js';
import { findSubscription } from '../../src/core/subscriptions/find.js';
import { connect } from '../../src/sdk/index.js';
import { drained, event, fill, gate, idsTo, open, readIds, subscribe, testSignal, work } from '../support/broker.js';
import { start } from '../support/cli.js';
import { freePort } from '../support/free-port.js';
import { serveCommand, serving, unreliableProxy } from './support.js';

/** The lease timeout outlasts every test, so expiry cannot hide a lease that was never released. */
const LONG_LEASES = { settings: { timeoutMs: 3_600_000, ordered: true } };
const worker = { id: 'w', host: 'h', pid: 1, startedAt: 0, subscription: 's', accepts: '' };

async function throughProxy(options = {}, retriesConnect = true) {
  const server = await serving(options);
  const proxy = await unreliableProxy(server.port);
  const changes = [];
  const onConnection = (connected, problem) => changes.push(connected || problem);
  return {
    ...server,
    proxy,
    changes,
    client: await open(proxy.url, { apiKey: 'consume-secret', retriesConnect, onConnection }),
  };
}

function collect(pages) {
  const ids = [];
  const ended = (async () => {
    for await (const { lines } of pages) ids.push(...eventsOf(lines).map(({ id }) => id));
  })();
  return { ids, ended };
}

it('waits 100 ms and then half as long again each time, up to a cap, with jitter', () => {
  expect([0, 1, 2, 1e6].map((failures) => reconnectDelayMs(failures, 0.5))).toEqual([100, 150, 225, 5000]);
  expect([reconnectDelayMs(0, 0), reconnectDelayMs(0, 1)]).toEqual([75, 125]);
});

describe('when the connection breaks', () => {
  it('notices silence, and a tail that had seen nothing yet misses nothing', async () => {
    const { client, broker, proxy, changes } = await throughProxy({ heartbeatMs: 300 });
    await publish(broker, [event('old')]);
    const { ids, ended } = collect(await tail(client, { count: 3 }, testSignal()));
    proxy.silence();
    await fill(broker, 3);
    await ended;
    expect(ids).toEqual(idsTo(3));
    expect(changes.slice(0, 2)).toEqual([expect.stringContaining('gone silent'), true]);
  });

  it('carries a one-shot read on to the end that it began with', async () => {
    const { client, broker, proxy } = await throughProxy({}, false);
    await fill(broker, 1000);
    const ids = [];
    for await (const { lines } of await tail(
      client,
      { follow: false, limit: { count: 10, bytes: 1e6 } },
      testSignal(),
    )) {
      if (ids.push(...eventsOf(lines).map(({ id }) => id)) % 200 !== 0) continue;
      proxy.cut();
      await publish(broker, [event(`late ${ids.length}`)]);
    }
    expect(ids).toEqual(idsTo(1000));
  });

  it('says that events may be missing where the broker keeps no history', async () => {
    const inner = await open('memory:');
    const { client, proxy } = await throughProxy({ broker: { ...inner, reader: { open: inner.reader.open } } });
    const pages = (await tail(client, {}, testSignal()))[Symbol.asyncIterator]();
    proxy.cut();
    expect((await pages.next()).value.notice).toContain('not shown');
    await fill(inner, 1);
    expect((await pages.next()).value.count).toBe(1);
  });

  it('gives up a one-shot read that breaks again and again at the same position', async () => {
    const inner = await open('memory:');
    const breaking = async function* () {
      await client.reader.head();
      proxy.cut();
      yield* [];
    };
    const broker = { ...inner, reader: { ...inner.reader, open: async () => breaking() } };
    const { client, proxy } = await throughProxy({ broker }, false);
    await expect(readIds(client)).rejects.toMatchObject({ kind: 'unreachable' });
  });

  it('sends an append again when its answer was lost, and stores it once', async () => {
    const { client, broker, proxy } = await throughProxy();
    proxy.dropAnswers();
    const appending = client.writer.append([event(1)]);
    await expect.poll(() => readIds(broker)).toEqual(['1']);
    proxy.cut();
    expect([await appending, await readIds(broker)]).toMatchObject([[{ position: '1' }], ['1']]);
  });

  it('fails a change at once while the server is down, rather than make it later', async () => {
    const { client, close, changes } = await throughProxy();
    await close();
    await expect.poll(() => changes).toEqual([expect.stringContaining('the server is stopping')]);
    await expect(client.subscriptions.pause('s', undefined)).rejects.toMatchObject({ kind: 'unreachable' });
  });

  it.each(['is cut off', 'is aborted'])('hands back, untried, the lease of a claim that %s', async (how) => {
    const { client, broker, proxy } = await throughProxy();
    await subscribe(broker, 's', LONG_LEASES);
    await fill(broker, 1);
    proxy.dropAnswers();
    const controller = new AbortController();
    const claiming = client.delivery.claim(worker, { count: 1, bytes: 1 }, controller.signal).catch(({ kind }) => kind);
    await expect.poll(() => findSubscription(broker, 's')).toMatchObject({ inFlight: 1 });
    if (how === 'is aborted') controller.abort();
    else proxy.cut();
    expect(await claiming).toBe(how === 'is aborted' ? undefined : 'unreachable');
    const lease = await broker.delivery.claim({ ...worker, id: 'other' }, { count: 1, bytes: 1 }, testSignal());
    expect([lease.positions, lease.notes[0]?.suspect]).toEqual([['1'], undefined]);
  });

  it('recovers a lease that the server took and never lived to send', async () => {
    const inner = await open('memory:');
    await subscribe(inner, 's', LONG_LEASES);
    await fill(inner, 2);
    const taken = gate();
    let claims = 0;
    const claim = async (identity, limit, signal) => {
      const lease = await inner.delivery.claim(identity, limit, signal);
      if (++claims > 1) return lease;
      taken.open();
      return new Promise((resolve) => signal.addEventListener('abort', () => resolve(undefined)));
    };
    const { client, proxy } = await throughProxy({ broker: { ...inner, delivery: { ...inner.delivery, claim } } });
    const { seen } = await work(client, 's');
    await taken.opened;
    proxy.cut();
    await drained(inner, 's');
    expect(seen).toEqual(['1', '2']);
  });

  it('lets a running handler keep its lease, and its worker still pause', async () => {
    const { client, broker, proxy, changes } = await throughProxy();
    await subscribe(broker, 's');
    await fill(broker, 1);
    const { open: finish, opened } = gate();
    const { seen } = await work(client, 's', () => opened);
    await expect.poll(() => seen).toEqual(['1']);
    await client.reader.head();
    proxy.cut();
    await expect.poll(() => changes.at(-1)).toBe(true);
    await pauseSubscription(client, 's');
    finish();
    await drained(broker, 's');
    expect(seen).toEqual(['1']);
  });
});

describe('when the server is killed', () => {
  it('loses no acknowledged event under load, and tails have no gap or repeat', async () => {
    const port = await freePort();
    const url = `ws://127.0.0.1:${port}`;
    const tailing = start(`tail --url ${url}`);
    await tailing.said('trying again');
    let server = await serveCommand(`--port ${port}`);
    await tailing.said('Tailing');
    const client = connect({ url, log: () => undefined });
    onTestFinished(() => client.close());
    const [acknowledged, handled] = [[], new Set()];
    client.on('Order.*', (_, { event: { id } }) => void handled.add(id), { name: 'billing' });
    let isLoading = true;
    const senders = Array.from({ length: 50 }, async () => {
      while (isLoading) acknowledged.push((await client.send('Order.created')).id);
    });
    const progress = async () => {
      const before = acknowledged.length;
      await expect.poll(() => acknowledged.length).toBeGreaterThan(before + 500);
    };
    for (const signal of ['SIGKILL', 'SIGTERM', 'SIGKILL'] as const) {
      await progress();
      await server.stop(signal);
      server = await serveCommand(`--port ${port}`);
    }
    await progress();
    isLoading = false;
    await Promise.all(senders);
    const logged = await readIds(await open());
    expect(logged.toSorted()).toEqual(acknowledged.toSorted());
    await expect.poll(() => tailing.lines.length).toBeGreaterThanOrEqual(logged.length);
    expect(tailing.records.map(({ id }) => id)).toEqual(logged);
    await expect.poll(() => handled.size).toBe(logged.length);
  });

  it('lets a worker and a tail be stopped meanwhile', async () => {
    const server = await serveCommand();
    await subscribe(await open(), 's');
    const running = [start(`sub run s --exec true --url ${server.url}`), start(`tail --url ${server.url}`)];
    for (const one of running) await one.said(/Running|Tailing/);
    await server.stop('SIGKILL');
    for (const one of running) await one.said('trying again');
    expect(await Promise.all(running.map((one) => one.stop('SIGINT')))).toEqual([0, 0]);
  });
});
