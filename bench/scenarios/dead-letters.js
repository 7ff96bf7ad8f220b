import { copyFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { EVT, ROOT, script } from '../harness.js';

const BULLMQ = script('peers/bullmq.js');

/** The path of a store in which every event has failed in a real worker. */
async function storeOfDead(bench, count) {
  const url = bench.emptyStore();
  const path = bench.path('dead.db');
  for (const words of [
    `sub create billing '*'`,
    `publish --file ${bench.events(count)}`,
    `sub run billing --module "${join(ROOT, 'bench/programs/failing-handler.js')}" --drain 2>/dev/null`,
    `backup ${path}`,
  ])
    await bench.run(`${EVT} --url ${url} ${words}`);
  bench.discard(url);
  return path;
}

/** Runs `measure` on a copy of the store, as a replay consumes the dead letters. */
async function onCopy(bench, path, measure) {
  const url = bench.emptyStore();
  copyFileSync(path, url.replace('sqlite:', ''));
  // Without the sync, the first commit would also wait for the copy to reach the disk.
  await bench.run(`${EVT} --url ${url} sub list && sync ${url.replace('sqlite:', '')}`);
  const value = await measure(`${EVT} --url ${url}`);
  bench.discard(url);
  return value;
}

/** Each run gets a new Redis server, which loads one snapshot of failed jobs and writes nothing to disk. */
async function bullmqRetry(bench, count) {
  const snapshot = basename(bench.path('failed.rdb'));
  const redis = () =>
    bench.server('redis-server', (port) => [
      '--bind',
      '127.0.0.1',
      '--port',
      port,
      '--dir',
      bench.folder,
      '--dbfilename',
      snapshot,
      '--save',
      '',
    ]);
  const first = await redis();
  await bench.run(`${BULLMQ} ${first.port} fail ${bench.events(count)} && redis-cli -p ${first.port} save`);
  await first.stop();
  return bench.repeat(async () => {
    const { port, stop } = await redis();
    await bench.time(`${BULLMQ} ${port} counts`, { prints: `${count} 0`, runs: 1 });
    const { seconds } = await bench.run(`${BULLMQ} ${port} retry`);
    await bench.time(`${BULLMQ} ${port} counts`, { prints: `0 ${count}`, runs: 1 });
    await stop();
    return seconds;
  });
}

export default async function deadLetters(bench) {
  const count = bench.scaled(100_000);
  const [large, small] = [await storeOfDead(bench, count), await storeOfDead(bench, Math.round(count / 10))];
  const prints = JSON.stringify({ selected: count, replayed: count, failed: 0 });
  const replay = 'dlq replay billing --yes -o json';
  bench.faster('`dlq replay`', {
    count,
    seconds: await bench.repeat(() =>
      onCopy(bench, large, (evt) => bench.time(`${evt} ${replay}`, { prints, runs: 1 })),
    ),
    peer: 'BullMQ `retryJobs`',
    peerSeconds: await bullmqRetry(bench, count),
    target: 2,
  });

  const readings = { 'dlq groups': 3, 'dlq list': count, 'dlq export': count };
  for (const [words, lines] of Object.entries(readings)) {
    const seconds = await bench.time(`${EVT} --url sqlite:${large} ${words} -o json | wc -l`, { prints: lines });
    bench.faster(`\`${words} -o json\``, { count, seconds });
  }

  for (const verb of ['groups', 'list', 'export', 'replay']) {
    const peak = (path) => onCopy(bench, path, (evt) => bench.peakMemory(`${evt} dlq ${verb} --yes -o json | wc -l`));
    bench.cheaper(`Peak memory of \`dlq ${verb}\``, {
      value: await peak(large),
      unit: 'MiB',
      baseline: 'a tenth of the letters',
      baselineValue: await peak(small),
      target: 1.5,
    });
  }
}
