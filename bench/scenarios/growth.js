import { readFileSync } from 'node:fs';
import { EVT } from '../harness.js';

const RUNS = 7;

/** `servers` holds the server with the large log, then the server with the small log. */
async function growthOn(bench, broker, servers) {
  const { correlationid } = JSON.parse(readFileSync(bench.events(10), 'utf8').split('\n')[5]);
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
    const timers = servers.map(
      ({ url }) =>
        async () =>
          1000 * (await bench.run(`${EVT} ${words} --url ${url}`)).seconds,
    );
    const [value, baselineValue] = await bench.inTurns(...timers, RUNS);
    bench.cheaper(`${broker}, ${(bench.count * 10).toLocaleString('en-US')} events: \`${words}\``, {
      value,
      unit: 'ms',
      baseline: 'a tenth of the events',
      baselineValue,
      target: 1.5,
    });
  }
  for (const server of servers) await server.stop?.();
}

async function subscribed(bench, server) {
  for (const words of [`orders 'Order.*'`, `big '*' --where 'data.total > 900'`])
    await bench.run(`${EVT} sub create ${words} --from beginning --url ${server.url}`);
  return server;
}

/** Reading the end of the log, or looking up one event, should not slow down as the log grows tenfold. */
export default async function growth(bench) {
  const each = async (make) => [await make(bench.count * 10), await make(bench.count)];
  await growthOn(bench, 'Embedded', await each(async (count) => subscribed(bench, { url: await bench.store(count) })));
  await growthOn(bench, '`evt serve`', await each(async (count) => bench.serve(await bench.store(count))));
  const onNats = async (count) => {
    const server = await bench.evtOnNats();
    await bench.run(`${EVT} publish --url ${server.url} --file ${bench.events(count)}`);
    return subscribed(bench, server);
  };
  await growthOn(bench, 'NATS', await each(onNats));
}
