import { once } from 'node:events';
import { join } from 'node:path';
import { EVT, ROOT } from '../harness.js';
import { stockPublish, stockTail } from '../peers/stock.js';

export default async function embedded(bench) {
  const { count } = bench;
  const file = bench.events();
  const tail = `${EVT} tail --url ${await bench.store()} --no-follow`;
  bench.faster('`tail` history to a pipe', {
    count,
    seconds: await bench.time(`${tail} | wc -l`, { prints: count }),
    peer: 'stock NATS ordered consumer',
    peerSeconds: await stockTail(bench),
    target: 6,
  });

  const jq = `jq -c 'select(.data.total > 900)' ${file} | wc -l`;
  bench.faster("`tail --where 'data.total > 900'`", {
    count,
    seconds: await bench.time(`${tail} --where 'data.total > 900' | wc -l`, { prints: (await bench.run(jq)).stdout }),
    peer: 'jq on the file',
    peerSeconds: await bench.time(jq),
    target: 4,
  });

  const publish = async () => {
    const url = bench.emptyStore();
    const { seconds, stdout } = await bench.run(`${EVT} publish --url ${url} --file ${file} -o json`);
    if (JSON.parse(stdout).published !== count) throw new Error(`publish printed ${stdout}`);
    bench.discard(url);
    return seconds;
  };
  bench.faster('`publish --file`', {
    count,
    seconds: await bench.repeat(publish),
    peer: 'stock NATS publish',
    peerSeconds: await stockPublish(bench),
    target: 3,
  });

  await startUp(bench);
}

/** Times evt and bare Node alternately, and without a shell, whose own start-up time would flatter the ratio. */
async function startUp(bench) {
  const milliseconds = async (words) => {
    const started = performance.now();
    const [code] = await once(bench.start(process.execPath, words, { stdio: ['ignore', 'pipe', 'ignore'] }), 'exit');
    if (code !== 0) throw new Error(`${words.join(' ')} exited with ${code}`);
    return performance.now() - started;
  };
  const [ours, bare] = await bench.inTurns(
    () => milliseconds([join(ROOT, 'bin/evt.js'), 'publish', 'Order.created', '--data', '{"total":42}']),
    () => milliseconds(['-e', '0']),
    41,
  );
  bench.cheaper('`publish` of one event', {
    value: ours,
    unit: 'ms',
    baseline: '`node -e 0`',
    baselineValue: bare,
    target: 2,
  });
}
