import { writeFileSync } from 'node:fs';
import { connect } from '../../dist/sdk.js';
import { EVT, script } from '../harness.js';

const TYPES = 10_000;
const SUBSCRIPTIONS = 1000;

/** Inputs far from the usual: a handful of events, large events, and very many types and subscriptions. */
export default async function shapes(bench) {
  const cost = async (work, url, words) =>
    bench.cheaper(`${work}: \`${words}\``, {
      value: 1000 * (await bench.time(`${EVT} --url ${url} ${words} | wc -l`)),
      unit: 'ms',
    });
  const flow = async (work, file, count) => {
    const url = bench.emptyStore();
    const rate = async (what, command, runs) =>
      bench.faster(`${work}: ${what}`, {
        count,
        seconds: await bench.time(`EVT_URL=${url} ${command} | wc -l`, { runs }),
      });
    await rate('`publish --file`', `${EVT} publish --file ${file}`, 1);
    await rate('`tail`', `${EVT} tail --no-follow`);
    await rate('`tail --where`', `${EVT} tail --no-follow --where 'data.total > 900'`);
    await rate('an SDK handler', `${script('programs/sdk.js')} handle`);
    return url;
  };

  for (const words of ['tail --no-follow', 'sub list', 'status']) await cost('10 events', await bench.store(10), words);
  await flow('64 KiB events', bench.events(bench.scaled(5000), 65_536), bench.scaled(5000));

  const count = bench.scaled(200_000);
  const file = bench.path('types.jsonl');
  const line = (_, n) => {
    const type = (n * 7919) % TYPES;
    return `{"specversion":"1.0","id":"${n}","source":"/s","type":"Team${type % SUBSCRIPTIONS}.kind${type}.happened","data":{"total":${n % 1000}}}\n`;
  };
  writeFileSync(file, Array.from({ length: count }, line).join(''));
  const url = await flow('10,000 types', file, count);
  for (const words of ['types', "tail 'Team7.*' --no-follow"]) await cost('10,000 types', url, words);

  const { on, close } = connect({ url });
  const made = Array.from({ length: SUBSCRIPTIONS }, (_, n) =>
    on(n % 10 ? `Team${n}.*` : '*', () => {}, { name: `s${n}`, from: 'beginning', delay: '1h' }),
  );
  await Promise.all(made.map(({ ready }) => ready));
  await close();
  for (const words of ['sub list', 'status', 'trace 7']) await cost('And 1,000 subscriptions', url, words);
}
