import { describe, expect, it } from 'vitest';
import { compareIds } from '../../src/brokers/redis/ids.js';
import { runPurge, runReplay } from '../../src/core/dead-letters/move.js';
import { planLetters } from '../../src/core/dead-letters/plan.js';
import { eventsOf } from '../../src/core/events/stored-event.js';
import { tail } from '../../src/core/reading/tail.js';
import { findSubscription } from '../../src/core/subscriptions/find.js';
import { foreignContract, replayInDashboard } from '../contract/foreign.js';
import { letters, open, read, readIds, testSignal } from '../support/broker.js';
import { evt, json, ok, start } from '../support/cli.js';
import { inHome } from '../support/files.js';
import { freePort } from '../support/free-port.js';
import { REDIS_SERVER, startRedis } from '../support/redis.js';
import { expectTls } from '../support/tls.js';

const idsOf = (entries) => entries.map(([id]) => id.toString());

describe.skipIf(!REDIS_SERVER)('Redis Streams', () => {
  foreignContract(async () => {
    const redis = await startRedis();
    const key = 'orders:created';
    for (const group of ['billing', 'email']) await redis.group(key, group);
    const received = async (name: string) => {
      const group = name.split('/')[1];
      const entries = [...(await redis.reclaim(key, group)), ...(await redis.read(key, group, '>'))];
      if (entries.length > 0) await redis.client.xack(key, group, ...idsOf(entries));
      return entries.map(([, [, body, name, value]]) => ({ body, headers: name ? { [name]: String(value) } : {} }));
    };
    return {
      url: redis.url,
      failing: `${key}/billing`,
      healthy: `${key}/email`,
      type: 'orders.created',
      received,
      async fill(messages) {
        for (const { body, headers } of messages)
          await redis.client.xadd(key, '*', 'data', body, ...Object.entries(headers).flat());
      },
      async fail() {
        await redis.fail(key, 'billing');
        await received(`${key}/email`);
      },
    };
  });

  describe('tail', () => {
    it('follows the keys that match, including new ones, and leaves groups alone', async () => {
      const redis = await startRedis();
      await redis.add('orders:old', 2);
      await redis.group('orders:old', 'billing');
      await redis.client.set('orders:text', 'not a stream');
      const running = start(redis.words('tail orders.*'));
      await running.said('Tailing');
      await redis.add('ordersx:other', 1);
      await redis.add('orders:old', 1, 3);
      await expect.poll(() => running.lines.length).toBe(1);
      await redis.add('orders:eu.new', 2);
      await expect
        .poll(() => running.records.map(({ type, id }) => `${type} ${id}`))
        .toEqual(['orders.old 3-0', 'orders.eu.new 1-0', 'orders.eu.new 2-0']);
      expect(await redis.read('orders:old', 'billing', '>')).toHaveLength(3);
      await redis.client.multi().del('orders:old').set('orders:old', 'text now').exec();
      await redis.add('orders:eu.new', 1, 3);
      await expect.poll(() => running.lines.length).toBe(4);
      expect(await running.stop()).toBe(0);
    });

    it('merges history in id order, forwards and backwards, and carries on from any position', async () => {
      const redis = await startRedis();
      await redis.add('a', 700);
      await redis.add('b', 300, 500);
      await redis.add('c', 3, 9);
      const broker = await open(redis.url);
      const all = await read(broker);
      const positions = all.map(({ position }) => position);
      const byId = (x, y) => compareIds(x.split('@')[0], y.split('@')[0]) || (x < y ? -1 : 1);
      expect([positions.length, positions]).toEqual([1003, positions.toSorted(byId)]);
      for (const at of [8, 9, 600, 601, 1002])
        expect(await read(broker, { start: { after: positions[at] } })).toEqual(all.slice(at + 1));
      for (const last of [1, 150, 900, 2000]) expect(await read(broker, { last })).toEqual(all.slice(-last));
      expect(await readIds(broker, { patterns: ['b'], start: { time: 600 }, until: 601 })).toEqual(['600-0', '601-0']);
      expect((await evt(redis.words('tail --from nonsense'))).code).toBe(2);
    });

    it('orders ids by number, at any size', () => {
      const ids = ['9-10', '10-2', '10-10', '11-1', '9007199254740992-5', '9007199254740993-0'];
      expect(ids.toReversed().sort(compareIds)).toEqual(ids);
    });

    it('shows each shape of entry', async () => {
      const { client, url } = await startRedis();
      const whole = '{"specversion":"1.0","id":"e","source":"/s","type":"Order.paid","data":1.10}';
      await client.xadd('k', '1-0', 'order', '7', 'blob', Buffer.from([255]));
      await client.xadd('k', '2-0', 'type', 'paid', 'payload', '{"a": 1}', 'tenant', 't');
      await client.xadd('k', '3-0', 'anything', whole);
      await client.xadd('k', '4-0', 'specversion', '1.0', 'id', 'x', 'type', 'Order.sent', 'data', '[1]');
      await client.xadd('k', '18446744073709551615-0', 'data', 'plain');
      const events = await read(await open(url));
      expect(events[2].json).toBe(whole);
      expect(events.map((event) => JSON.parse(event.json))).toMatchObject([
        { id: '1-0', type: 'k', source: '/redis/k', data: { order: '7', blob: { base64: '/w==' } } },
        { type: 'k', fieldtype: 'paid', tenant: 't', data: { a: 1 } },
        {},
        { id: 'x', type: 'Order.sent', data: [1] },
        { data: 'plain' },
      ]);
      expect(await readIds(await open(`${url}?stream=k`), { patterns: ['Order.*'] })).toEqual(['e', 'x']);
    });

    it('says when trimming has overtaken it', async () => {
      const redis = await startRedis();
      await redis.add('k', 3000);
      const notices = [];
      for await (const { notice } of await tail(await open(redis.url), { follow: false }, testSignal())) {
        await redis.client.xtrim('k', 'MAXLEN', 5);
        if (notice) notices.push(notice);
      }
      expect(notices).toEqual([expect.stringContaining('trimmed faster')]);
      expect((await ok(redis.words('tail --no-follow --from 10-0'))).stderr).toContain('k now starts at 2996-0');
    });

    it('carries on without a gap after its connections are cut', async () => {
      const redis = await startRedis();
      await redis.add('k', 1);
      const pages = await tail(
        await open(redis.url, { patient: true }),
        { start: 'beginning', count: 3 },
        testSignal(),
      );
      const ids = [];
      for await (const { lines } of pages) {
        ids.push(...eventsOf(lines).map(({ id }) => id));
        await redis.client.client('KILL', 'TYPE', 'normal');
        await redis.add('k', 1, ids.length + 1);
      }
      expect(ids).toEqual(['1-0', '2-0', '3-0']);
    });
  });

  it('publishes to the stream whose key reads as the type, and refuses what Redis cannot honour', async () => {
    const redis = await startRedis();
    await redis.add('shop:order.paid', 1);
    await ok(redis.words('publish shop.order.paid'));
    await ok(redis.words('publish shop.new'));
    expect([await redis.client.xlen('shop:order.paid'), await redis.client.xlen('shop:new')]).toEqual([2, 1]);
    expect((await evt(redis.words('publish shop.new --delay 1m'))).code).toBe(2);
    await redis.client.set('text', '');
    expect(await evt(redis.words('publish text'))).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('"text"'),
    });
  });

  describe('lag', () => {
    const pendingOf = async (redis, name = 'k/g') => {
      const { pending, pendingExact } = await findSubscription(await open(redis.url), name);
      return [pending, pendingExact];
    };
    const toldLag = async ({ client }) => (await client.xinfo('GROUPS', 'k'))[0].at(-1);

    it('is counted where Redis gives none: for a group made mid-stream, and after a deletion ahead of it', async () => {
      const redis = await startRedis();
      await redis.add('k', 10);
      await redis.group('k', 'g', '4-0');
      expect([await toldLag(redis), await pendingOf(redis)]).toEqual([null, [6, true]]);
      await redis.client.xdel('k', '8-0');
      expect([await toldLag(redis), await pendingOf(redis)]).toEqual([null, [5, true]]);
    });

    it('is right after a trim past the group, and includes what is unacknowledged', async () => {
      const redis = await startRedis();
      await redis.add('k', 2);
      await redis.group('k', 'g');
      await redis.read('k', 'g', '>');
      await redis.add('k', 8, 3);
      expect(await pendingOf(redis)).toEqual([10, true]);
      await redis.client.xtrim('k', 'MAXLEN', 3);
      expect(await findSubscription(await open(redis.url), 'k/g')).toMatchObject({
        pending: 5,
        inFlight: 2,
        dead: 0,
        workers: 1,
      });
    });

    it('is an upper bound, marked as one, where counting would be slow', async () => {
      const redis = await startRedis();
      await redis.add('a/b', 15_000);
      await redis.group('a/b', 'c/d', '4-0');
      expect(await pendingOf(redis, 'a/b/c/d')).toEqual([15_000, false]);
    });
  });

  it('seeks back and ahead, and leaves the pending list as it was', async () => {
    const redis = await startRedis();
    await redis.add('k', 3);
    await redis.group('k', 'g');
    await redis.read('k', 'g', '>');
    await redis.add('k', 2, 4);
    const skip = await ok(redis.words('sub seek k/g --to end --yes -o json'));
    expect([skip.records[0], skip.stderr]).toMatchObject([
      { skipped: 2, replayed: 0 },
      expect.stringContaining('stay pending'),
    ]);
    expect([await redis.read('k', 'g', '>'), (await redis.pending('k', 'g')).length]).toEqual([[], 3]);
    expect(await json(redis.words('sub seek k/g --to 3-0 --yes'))).toMatchObject([{ skipped: 0, replayed: 2 }]);
    expect(idsOf(await redis.read('k', 'g', '>'))).toEqual(['4-0', '5-0']);
    await ok(redis.words('sub seek k/g --to 999-0 --yes'));
    await redis.add('k', 1, 6);
    expect(idsOf(await redis.read('k', 'g', '>'))).toEqual(['6-0']);
  });

  describe('stuck entries', () => {
    async function stuck(count: number) {
      const redis = await startRedis();
      await redis.add('k', count);
      await redis.group('k', 'g');
      await redis.group('k', 'other', '$');
      await redis.fail('k', 'g');
      return redis;
    }

    it('are those at the threshold, and looking does not count as a delivery', async () => {
      const redis = await stuck(2);
      await redis.add('k', 1, 3);
      await redis.read('k', 'g', '>');
      const before = await redis.pending('k', 'g');
      expect(await letters(await open(redis.url))).toMatchObject([
        { attempts: 3, position: '1-0' },
        { position: '2-0' },
      ]);
      expect(await letters(await open(`${redis.url}?deadAfter=1`))).toHaveLength(3);
      expect(await findSubscription(await open(redis.url), 'k/g')).toMatchObject({ pending: 1, dead: 2 });
      expect(await redis.pending('k', 'g')).toEqual(before);
    });

    it('reach only workers that reclaim, which the preview says; --all-consumers adds them again', async () => {
      const redis = await stuck(2);
      expect((await ok(redis.words('dlq replay --id 1-0 --yes'))).stderr).toContain('XAUTOCLAIM');
      expect([await redis.pending('k', 'g'), await redis.read('k', 'g', '>')]).toEqual([
        [
          ['1-0', 0],
          ['2-0', 3],
        ],
        [],
      ]);
      expect((await ok(redis.words('dlq replay --all-consumers --yes'))).stderr).toContain('k/other included');
      expect(await redis.pending('k', 'g')).toEqual([['1-0', 0]]);
      for (const group of ['g', 'other'])
        expect((await redis.read('k', group, '>'))[0][1].map(String)).toEqual(['data', '{"n":2}']);
    });

    it('are edited only once the operator accepts that other groups get the new entry', async () => {
      const redis = await stuck(1);
      await redis.client.xadd('k', '2-0', 'id', '9007199254740993', 'total', '1.10');
      await redis.fail('k', 'g');
      await redis.read('k', 'other', '>');
      const edit = redis.words('dlq replay --set data.fixed=true --yes');
      expect(await evt(edit)).toMatchObject({ code: 2, stderr: expect.stringContaining('k/other would receive') });
      await ok([...edit, '--all-consumers']);
      expect((await redis.read('k', 'g', '>')).map(([, fields]) => fields.map(String))).toEqual([
        ['data', '{"n":1,"fixed":true}'],
        ['id', '9007199254740993', 'total', '1.10', 'fixed', 'true'],
      ]);
    });

    it('can be handed to another group of their stream, and to no other stream', async () => {
      const redis = await stuck(1);
      await redis.group('elsewhere', 'g');
      expect((await evt(redis.words('dlq replay --to elsewhere/g --yes'))).code).toBe(2);
      await ok(redis.words('dlq replay --to k/other --yes'));
      expect([idsOf(await redis.reclaim('k', 'other')), await redis.pending('k', 'g')]).toEqual([['1-0'], []]);
    });

    it('stay listed when their data is gone, and a replay does not drop them', async () => {
      const redis = await stuck(4);
      await redis.client.xtrim('k', 'MAXLEN', 3);
      await redis.client.xdel('k', '3-0');
      expect((await json(redis.words('dlq list'))).map(({ event }) => event?.id ?? null)).toEqual([
        null,
        '2-0',
        null,
        '4-0',
      ]);
      const result = await evt(redis.words('dlq replay --yes -o json'));
      expect([result.code, result.records]).toMatchObject([1, [{ selected: 4, replayed: 2, failed: 2 }]]);
      expect(await redis.pending('k', 'g')).toEqual([
        ['1-0', 3],
        ['2-0', 0],
        ['3-0', 3],
        ['4-0', 0],
      ]);
    });

    it('are skipped when acknowledged, replayed or discarded with their consumer after the preview', async () => {
      const redis = await stuck(3);
      const broker = await open(redis.url);
      const plan = await planLetters(broker, {}, testSignal());
      await redis.client.xack('k', 'g', '1-0');
      expect(await runReplay(broker, plan, {}, testSignal())).toMatchObject({ moved: 2, stale: 1 });
      expect(await runPurge(broker, plan, {}, testSignal())).toMatchObject({ moved: 0, stale: 3 });
      await redis.client.xgroup('DELCONSUMER', 'k', 'g', 'worker-1');
      expect(await runReplay(broker, plan, {}, testSignal())).toMatchObject({ moved: 0, stale: 3 });
    });

    it('are replayed from the dashboard', async () => {
      const redis = await stuck(2);
      await replayInDashboard(redis.url, 2);
      expect(idsOf(await redis.reclaim('k', 'g'))).toEqual(['1-0', '2-0']);
    });

    it('are listed and replayed across pages', async () => {
      const redis = await stuck(12_000);
      const sparse = await letters(await open(redis.url), { where: 'data.n % 1000 = 0' });
      expect(sparse).toHaveLength(12);
      expect(await json(redis.words('dlq replay --yes --rate 1e9'))).toMatchObject([{ replayed: 12_000 }]);
      expect(await redis.reclaim('k', 'g')).toHaveLength(12_000);
    });
  });

  describe('connecting', () => {
    it('logs in from the URL or the environment, and never shows the password', async () => {
      const { port } = await startRedis(['--requirepass', 'p@ss/é', '--user', 'looker', 'on', '>pw', '~*', '+@read']);
      const list = (login: string, env = {}) =>
        evt(['sub', 'list', '--url', `redis://${login}127.0.0.1:${port}`], { env });
      expect((await list(`:${encodeURIComponent('p@ss/é')}@`)).code).toBe(0);
      expect((await list('', { REDISCLI_AUTH: 'p@ss/é' })).code).toBe(0);
      expect((await list('looker:pw@')).code).toBe(0);
      for (const refused of [await list(''), await list(':hunter2@')]) {
        expect([refused.code, refused.stderr]).toEqual([3, expect.stringContaining('refused the login')]);
        expect(refused.stderr).not.toContain('hunter2');
      }
      const denied = await evt(['publish', 'a.b', '--url', `redis://looker:pw@127.0.0.1:${port}`]);
      expect([denied.code, denied.stderr]).toEqual([3, expect.stringContaining('"a:b"')]);
    });

    it('names what is wrong with a URL or a server', async () => {
      const { url, stop } = await startRedis();
      const cluster = await startRedis(
        ['--cluster-enabled', 'yes', '--cluster-port', await freePort(), '--dir', inHome()].map(String),
      );
      for (const [wrong, code, text] of [
        [`${url}?deadafter=2`, 2, 'unknown parameter'],
        [`${url}?deadAfter=0`, 2, 'deadAfter'],
        [`${url}/orders`, 2, 'not a number'],
        [`${url}/99`, 1, 'out of range'],
        [cluster.url, 2, 'Cluster'],
      ])
        expect(await evt(['sub', 'list', '--url', wrong])).toMatchObject({
          code,
          stderr: expect.stringContaining(text),
        });
      await stop();
      expect((await evt(['sub', 'list', '--url', url])).code).toBe(3);
    });
  });
});

it.skipIf(!REDIS_SERVER)('speaks TLS to Redis', async () => {
  const { port } = await startRedis();
  await expectTls(port, (authority) => `rediss://${authority}?stream=orders`, 'publish Order.created --yes');
});
