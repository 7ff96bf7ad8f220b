import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '../../dist/sdk.js';
import { EVT, script } from '../harness.js';

const TYPES = 10_000;
const SUBSCRIPTIONS = 1000;

function manyTypes(bench, count) {
  const file = bench.path('types.jsonl');
  const line = (_, n) => {
    const type = (n * 7919) % TYPES;
    return `{"specversion":"1.0","id":"${n}","source":"/s","type":"Team${type % SUBSCRIPTIONS}.kind${type}.happened","data":{"total":${n % 1000}}}\n`;
  };
  writeFileSync(file, Array.from({ length: count }, line).join(''));
  return file;
}

/** Creates subscriptions with different backlogs. A tenth match every type, and a seventh have a filter. */
async function subscribeMany(bench, url, events) {
  const { on, close } = connect({ url, apiKey: bench.env.EVT_API_KEY });
  const made = Array.from({ length: SUBSCRIPTIONS }, (_, n) =>
    on(n % 10 ? `Team${n}.*` : '*', () => {}, {
      name: `s${n}`,
      from: n % 2 ? String(((n * 104_729) % events) + 1) : 'beginning',
      where: n % 7 ? undefined : 'data.total > 900',
      delay: '1h',
    }),
  );
  await Promise.all(made.map(({ ready }) => ready));
  await close();
}

/** The median milliseconds from a send to its handler, in a process that has a handler for each team. */
async function sendAmongMany(bench, url) {
  const { on, send, close } = connect({ url, apiKey: bench.env.EVT_API_KEY });
  let heard;
  const made = Array.from({ length: SUBSCRIPTIONS }, (_, n) => on(`Team${n}.*`, () => heard(), { name: `h${n}` }));
  await Promise.all(made.map(({ ready }) => ready));
  let sent = 0;
  const value = await bench.repeat(async () => {
    await sleep(50);
    const started = performance.now();
    const handled = new Promise((resolve) => {
      heard = resolve;
    });
    await Promise.all([handled, send(`Team${(sent++ * 97) % SUBSCRIPTIONS}.asked`)]);
    return performance.now() - started;
  }, 41);
  await close();
  return value;
}

async function shapesOn(bench, broker, fresh) {
  let server;
  const cost = async (work, words) =>
    bench.cheaper(`${broker}, ${work}: \`${words}\``, {
      value: 1000 * (await bench.time(`${EVT} --url ${server.url} ${words} | wc -l`)),
      unit: 'ms',
    });
  const flow = async (work, file, count) => {
    server = await fresh();
    const rate = async (what, command, runs) =>
      bench.faster(`${broker}, ${work}: ${what}`, {
        count,
        seconds: await bench.time(`EVT_URL=${server.url} ${command} | wc -l`, { runs }),
      });
    await rate('`publish --file`', `${EVT} publish --file ${file}`, 1);
    await rate('`tail`', `${EVT} tail --no-follow`);
    await rate('`tail --where`', `${EVT} tail --no-follow --where 'data.total > 900'`);
    await rate('an SDK handler', `${script('programs/sdk.js')} handle`);
  };

  server = await fresh();
  await bench.run(`${EVT} publish --url ${server.url} --file ${bench.events(10)}`);
  for (const words of ['tail --no-follow', 'status', 'publish Order.created']) await cost('10 events', words);
  await server.stop();

  await flow('64 KiB events', bench.events(bench.scaled(5000), 65_536), bench.scaled(5000));
  await server.stop();

  const count = bench.scaled(200_000);
  await flow('10,000 types', manyTypes(bench, count), count);
  for (const words of ['types', "tail 'Team7.*' --no-follow"]) await cost('10,000 types', words);
  await subscribeMany(bench, server.url, count);
  for (const words of ['sub list', 'status', 'trace 7']) await cost('and 1,000 subscriptions', words);
  bench.cheaper(`${broker}, and 1,000 handlers: from \`send\` to one of them`, {
    value: await sendAmongMany(bench, server.url),
    unit: 'ms',
  });
  await server.stop();
}

/** Inputs far from the usual: a handful of events, large events, and very many types and subscriptions. */
export default async function shapes(bench) {
  await shapesOn(bench, 'Embedded', () => ({ url: bench.emptyStore(), stop() {} }));
  await shapesOn(bench, '`evt serve`', () => bench.serve(bench.emptyStore()));
  await shapesOn(bench, 'NATS', () => bench.evtOnNats());
}
