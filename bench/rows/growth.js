import { readFileSync } from 'node:fs';
import { EVT } from '../harness.js';

const RUNS = 7;

/** Looking at the end of the log, or at one thing in it, should not slow down as the log grows tenfold. */
export default async function growth(bench) {
  const sizes = [bench.count * 10, bench.count];
  const { correlationid } = JSON.parse(readFileSync(bench.events(10), 'utf8').split('\n')[5]);
  for (const count of sizes) {
    const url = await bench.store(count);
    await bench.run(
      `${EVT} sub create orders 'Order.*' --from beginning --url ${url} && ${EVT} sub create big '*' --where 'data.total > 900' --from beginning --url ${url}`,
    );
  }
  const commands = [
    'tail --last 20 --no-follow',
    'tail Payment.failed --last 20 --no-follow',
    'tail Never.seen --no-follow',
    `trace ${correlationid}`,
    'sub list',
    'status',
    'types',
  ];
  for (const words of commands) {
    const times = [];
    for (const count of sizes)
      times.push(1000 * (await bench.time(`${EVT} ${words} --url ${await bench.store(count)}`, { runs: RUNS })));
    bench.cheaper(`\`${words}\`, ${sizes[0].toLocaleString('en-US')} events`, {
      value: times[0],
      unit: 'ms',
      baseline: 'a tenth of the events',
      baselineValue: times[1],
      target: 1.5,
    });
  }
}
