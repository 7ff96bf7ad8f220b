import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { tmpdir } from 'node:os';
import { Redis } from 'ioredis';
import { expect, onTestFinished } from 'vitest';
import { inHome } from './files.js';
import { freePort } from './free-port.js';
import { PROGRAMS, USES_NEWEST } from './programs.js';

export const REDIS_SERVER = PROGRAMS[USES_NEWEST ? 'Redis 8.8' : "the system's redis-server"];

/** Starts a server for one test, with a native client that acts as the application. */
export async function startRedis(words: string[] = [], port?: number) {
  port ??= await freePort();
  const settings = ['--bind', '127.0.0.1', '--port', String(port), '--save', '', '--appendonly', 'no'];
  const server = spawn(REDIS_SERVER, [...settings, ...words], { cwd: tmpdir(), stdio: ['ignore', 'pipe', 'ignore'] });
  const exited = once(server, 'exit');
  const client = new Redis({ host: '127.0.0.1', port, protocol: 2, lazyConnect: true, retryStrategy: null });
  client.on('error', () => undefined);
  const stop = async () => {
    client.disconnect();
    server.kill('SIGKILL');
    await exited;
  };
  onTestFinished(stop);
  await new Promise<void>((resolve, reject) => {
    server.stdout.on('data', (text) => /ready to accept/i.test(text) && resolve());
    exited.then(() => reject(new Error('redis-server did not start')));
  });
  const url = `redis://127.0.0.1:${port}`;
  const read = async (key: string, group: string, id: string) =>
    (await client.xreadgroupBuffer('GROUP', group, 'worker-1', 'COUNT', 100_000, 'STREAMS', key, id))?.[0][1] ?? [];
  /** Adds `ms` to the idle time of each of a group's pending entries. */
  const wait = async (key: string | Buffer, group: string, ms: number) => {
    const pipeline = client.pipeline();
    for (const [id, owner, idleMs] of await client.xpending(key, group, '-', '+', 200_000))
      pipeline.xclaim(key, group, owner, 0, id, 'IDLE', idleMs + ms, 'JUSTID');
    await pipeline.exec();
  };
  return {
    client,
    port,
    url,
    stop,
    read,
    words: (text: string, ...more: string[]) => [...text.split(' '), ...more, '--url', url],
    group: (key: string, group: string, id = '0') => client.xgroup('CREATE', key, group, id, 'MKSTREAM'),
    /** Adds `{"n":1}` and so on, with the ids 1-0 and so on. */
    async add(key: string, count: number, first = 1) {
      const pipeline = client.pipeline();
      for (let n = first; n < first + count; n++) pipeline.xadd(key, `${n}-0`, 'data', `{"n":${n}}`);
      await pipeline.exec();
    },
    /** Delivers the new entries `deliveries` times without acknowledging them, then adds ten minutes of idle time. */
    async fail(key: string, group: string, deliveries = 3) {
      for (let delivery = 1; delivery <= deliveries; delivery++) await read(key, group, delivery === 1 ? '>' : '0');
      await wait(key, group, 600_000);
    },
    wait,
    /** Claims and returns the entries that have been idle for an hour, as a reclaiming worker does. */
    reclaim: async (key: string, group: string) =>
      (await client.xautoclaimBuffer(key, group, 'worker-2', 3_600_000, '0', 'COUNT', 100_000))[1],
    /** Each pending entry's id and delivery count. */
    pending: async (key: string, group: string) =>
      (await client.xpending(key, group, '-', '+', 100_000)).map(([id, , , count]) => [id, count]),
  };
}

/** Starts three primaries, each with a third of the slots. */
export async function startRedisCluster() {
  const nodes = [];
  for (const [index, slots] of [
    [0, 5460],
    [5461, 10_922],
    [10_923, 16_383],
  ].entries()) {
    const bus = await freePort();
    const config = inHome(`nodes-${index}.conf`);
    const node = await startRedis([
      '--cluster-enabled',
      'yes',
      '--cluster-port',
      String(bus),
      '--cluster-config-file',
      config,
    ]);
    await node.client.cluster('ADDSLOTSRANGE', ...slots);
    await node.client.cluster('SET-CONFIG-EPOCH', index + 1);
    for (const other of nodes) await other.client.cluster('MEET', '127.0.0.1', node.port, bus);
    nodes.push(node);
  }
  for (const { client } of nodes) await expect.poll(() => client.cluster('INFO')).toContain('cluster_state:ok');
  return nodes;
}
