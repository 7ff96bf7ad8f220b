import { EVT } from '../harness.js';
import { stockPublish, stockTail } from '../peers/stock.js';

export default async function serve(bench) {
  const { count } = bench;
  const { url, stop } = await bench.serve(await bench.store());
  bench.faster('`tail` history through `evt serve`', {
    count,
    seconds: await bench.time(`${EVT} --url ${url} tail --no-follow | wc -l`, { prints: count }),
    peer: 'stock NATS ordered consumer',
    peerSeconds: await stockTail(bench),
    target: 3,
  });
  await stop();

  const publish = async () => {
    const store = bench.emptyStore();
    const server = await bench.serve(store);
    const { seconds, stdout } = await bench.run(`${EVT} --url ${server.url} publish --file ${bench.events()} -o json`);
    if (JSON.parse(stdout).published !== count) throw new Error(`publish printed ${stdout}`);
    await server.stop();
    bench.discard(store);
    return seconds;
  };
  bench.faster('`publish --file` through `evt serve`', {
    count,
    seconds: await bench.repeat(publish),
    peer: 'stock NATS publish',
    peerSeconds: await stockPublish(bench),
  });
}
