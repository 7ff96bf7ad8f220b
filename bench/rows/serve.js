import { randomUUID } from 'node:crypto';
import { EVT, ROOT } from '../harness.js';
import { stockPublish, stockTail } from '../peers/stock.js';

export default async function serve(bench) {
  const { count } = bench;
  const key = `EVT_API_KEY=${randomUUID()}`;
  const serving = async (store) => {
    const command = [key, process.execPath, `${ROOT}/bin/evt.js`, 'serve', '--url', store];
    const { port, stop } = await bench.server('env', (free) => [...command, '--port', free]);
    return { evt: `${key} ${EVT} --url ws://127.0.0.1:${port}`, stop };
  };

  const { evt, stop } = await serving(await bench.store());
  bench.faster('`tail` history through `evt serve`', {
    count,
    seconds: await bench.time(`${evt} tail --no-follow | wc -l`, { prints: count }),
    peer: 'stock NATS ordered consumer',
    peerSeconds: await stockTail(bench),
    target: 3,
  });
  await stop();

  const publish = async () => {
    const store = bench.emptyStore();
    const server = await serving(store);
    const { seconds, stdout } = await bench.run(`${server.evt} publish --file ${bench.events()} -o json`);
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
