import { join } from 'node:path';
import { EVT, ROOT } from '../harness.js';
import { stockPublish, stockTail } from '../peers/stock.js';

const JQ = `| jq -c 'select(.data.total > 900)'`;

export default async function nats(bench) {
  const { count } = bench;
  const file = bench.events();
  let server;
  const publish = async () => {
    await server?.stop();
    server = await bench.evtOnNats();
    const { seconds, stdout } = await bench.run(`${EVT} publish --url ${server.url} --file ${file} -o json`);
    if (JSON.parse(stdout).published !== count) throw new Error(`publish printed ${stdout}`);
    return seconds;
  };
  bench.faster('`publish --file`, NATS', {
    count,
    seconds: await bench.repeat(publish),
    peer: 'stock NATS publish',
    peerSeconds: await stockPublish(bench),
    target: 3,
  });

  const tail = `${EVT} tail --url ${server.url} --no-follow`;
  bench.faster('`tail` history to a pipe, NATS', {
    count,
    seconds: await bench.time(`${tail} | wc -l`, { prints: count }),
    peer: 'stock NATS ordered consumer',
    peerSeconds: await stockTail(bench),
    target: 2,
  });

  const { stdout: matching } = await bench.run(`cat ${file} ${JQ} | wc -l`);
  bench.faster("`tail --where 'data.total > 900'`, NATS", {
    count,
    seconds: await bench.time(`${tail} --where 'data.total > 900' | wc -l`, { prints: matching }),
    peer: 'stock consumer piped to jq',
    peerSeconds: await stockTail(bench, JQ),
    target: 2.5,
  });
  await server.stop();
  await memory(bench);
  await deadLetters(bench);
}

async function memory(bench) {
  const servers = new Map();
  await bench.memoryGrowth('`publish --file`, NATS', bench.count, async (count) => {
    servers.set(count, await bench.evtOnNats());
    return `${EVT} publish --url ${servers.get(count).url} --file ${bench.events(count)}`;
  });
  const tail = (count) => `${EVT} tail --url ${servers.get(count).url} --no-follow | wc -l`;
  await bench.memoryGrowth('`tail`, NATS', bench.count, tail);
  for (const { stop } of servers.values()) await stop();
}

async function deadLetters(bench) {
  const count = bench.scaled(100_000);
  const { url, stop } = await bench.evtOnNats();
  const evt = `${EVT} --url ${url}`;
  await bench.run(`${evt} sub create billing '*' && ${evt} publish --file ${bench.events(count)}`);
  const handler = join(ROOT, 'bench/programs/failing-handler.js');
  await bench.run(`${evt} sub run billing --module "${handler}" --drain 2>/dev/null`);
  const list = await bench.time(`${evt} dlq list -o json | wc -l`, { prints: count });
  bench.faster('`dlq list -o json`, NATS', { count, seconds: list });
  const prints = JSON.stringify({ selected: count, replayed: count, failed: 0 });
  const replay = await bench.time(`${evt} dlq replay billing --yes -o json`, { prints, runs: 1 });
  bench.faster('`dlq replay`, NATS (one run)', { count, seconds: replay });
  await stop();
}
