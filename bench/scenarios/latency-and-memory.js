import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '../../dist/sdk.js';
import { EVT, ROOT, script } from '../harness.js';

const IDLE_SECONDS = 10;

export default async function costs(bench) {
  await latency(bench);
  await manySubscriptions(bench);
  const handler = bench.path('handler.mjs');
  writeFileSync(handler, 'export default () => {};');
  await memory(bench, handler);
  await idleness(bench, handler);
}

async function latency(bench) {
  const p99 = async (command) => Number((await bench.run(command)).stdout);
  const probe = script('programs/latency.js');
  const stock = async () => {
    const { port, stop } = await bench.nats();
    return p99(`${probe} nats ${port}`).finally(stop);
  };
  bench.cheaper('Publish to tail across processes, p99', {
    value: await bench.repeat(() => p99(`EVT_URL=${bench.emptyStore()} ${probe} evt`)),
    unit: 'ms',
    baseline: 'stock NATS',
    baselineValue: await bench.repeat(stock),
    target: 2,
  });
}

async function manySubscriptions(bench) {
  const count = bench.scaled(100_000);
  const publishWith = (subscriptions) => async () => {
    const url = bench.emptyStore();
    const { on, close } = connect({ url });
    const made = Array.from({ length: subscriptions }, (_, n) =>
      on(n % 2 ? 'Order.*' : '*', () => {}, { name: `s${n}` }),
    );
    await Promise.all(made.map(({ ready }) => ready));
    await close();
    return (await bench.run(`${EVT} publish --url ${url} --file ${bench.events(count)}`)).seconds;
  };
  const [value, baselineValue] = await bench.inTurns(publishWith(1000), publishWith(0), Math.max(7, bench.runs));
  bench.cheaper('`publish --file` with 1,000 subscriptions', {
    value,
    unit: 's',
    baseline: 'with none',
    baselineValue,
    target: 1.2,
  });
}

async function memory(bench, handler) {
  const commands = {
    'publish --file': (count) => `${EVT} publish --url ${bench.emptyStore()} --file ${bench.events(count)}`,
    tail: async (count) => `${EVT} tail --url ${await bench.store(count)} --no-follow | wc -l`,
    'tail --where': async (count) =>
      `${EVT} tail --url ${await bench.store(count)} --no-follow --where 'data.total > 900' | wc -l`,
    'sub run': async (count) => {
      const url = await bench.store(count);
      await bench.run(`${EVT} sub create memory '*' --from beginning --url ${url}`);
      return `${EVT} sub run memory --url ${url} --module ${handler} --drain`;
    },
  };
  for (const [name, command] of Object.entries(commands)) await bench.memoryGrowth(`\`${name}\``, bench.count, command);
}

async function idleness(bench, handler) {
  const url = bench.emptyStore();
  await bench.run(`${EVT} sub create idle '*' --url ${url}`);
  const commands = { tail: ['tail'], worker: ['sub', 'run', 'idle', '--module', handler] };
  const children = Object.values(commands).map((words) =>
    bench.start(process.execPath, [join(ROOT, 'bin/evt.js'), ...words, '--url', url], { stdio: 'pipe' }),
  );
  await Promise.all(children.map(({ stderr }) => once(stderr, 'data')));
  // Linux counts user and system time in hundredths of a second.
  const ticks = ({ pid }) =>
    readFileSync(`/proc/${pid}/stat`, 'utf8')
      .split(' ')
      .slice(13, 15)
      .reduce((sum, field) => sum + Number(field), 0);
  const before = children.map(ticks);
  await sleep(IDLE_SECONDS * 1000);
  for (const [index, name] of Object.keys(commands).entries()) {
    const value = (ticks(children[index]) - before[index]) / IDLE_SECONDS;
    bench.cheaper(`An idle ${name}`, {
      value,
      unit: '% of a core',
      baseline: 'the limit',
      baselineValue: 1,
      target: 1,
    });
    children[index].kill();
  }
}
