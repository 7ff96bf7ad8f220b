import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { tmpdir } from 'node:os';
import { Redis } from 'ioredis';
import { onTestFinished } from 'vitest';
import { freePort } from './free-port.js';
import { PROGRAMS, USES_NEWEST } from './programs.js';

export const REDIS_SERVER = PROGRAMS[USES_NEWEST ? 'Redis 8.8' : "the system's redis-server"];

/** A new server for one test, with its own client as an application would use it. */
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
    /** Delivers what is new three times, with no acknowledgement. */
    async fail(key: string, group: string) {
      for (const id of ['>', '0', '0']) await read(key, group, id);
    },
    /** What a worker that reclaims entries idle for an hour gets now. */
    reclaim: async (key: string, group: string) =>
      (await client.xautoclaimBuffer(key, group, 'worker-2', 3_600_000, '0', 'COUNT', 100_000))[1],
    /** Each pending entry's id and delivery count. */
    pending: async (key: string, group: string) =>
      (await client.xpending(key, group, '-', '+', 100_000)).map(([id, , , count]) => [id, count]),
  };
}
