import { EVT } from '../harness.js';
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
}
