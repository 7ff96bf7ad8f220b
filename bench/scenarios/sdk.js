import { script } from '../harness.js';
import { stockConsume, stockPublish } from '../peers/stock.js';

const APPLICATION = script('programs/sdk.js');

export default async function sdk(bench) {
  const { count } = bench;
  const onEmptyStore = (words, prints) =>
    bench.repeat(async () => {
      const url = bench.emptyStore();
      const seconds = await bench.time(`EVT_URL=${url} ${APPLICATION} ${words}`, { prints, runs: 1 });
      bench.discard(url);
      return seconds;
    });
  bench.faster('`send`, 1,000 in flight', {
    count,
    seconds: await onEmptyStore(`send ${bench.events()}`, count),
    peer: 'stock NATS publish',
    peerSeconds: await stockPublish(bench),
    target: 2,
  });
  for (const [verb, work] of [
    ['handle', 'A handler that does nothing'],
    ['handle-async', 'The same, `async`'],
  ]) {
    bench.faster(work, {
      count,
      seconds: await bench.time(`EVT_URL=${await bench.store()} ${APPLICATION} ${verb}`, { prints: count }),
      peer: 'stock NATS durable consumer',
      peerSeconds: await stockConsume(bench),
      target: 3,
    });
  }
  const requests = bench.scaled(500);
  bench.faster('`request`, one at a time', {
    count: requests,
    seconds: await onEmptyStore(`request ${requests}`, requests),
  });
}
