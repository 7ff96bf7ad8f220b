import { writeFileSync } from 'node:fs';
import { EVT, script } from '../harness.js';

const EVENTS_A_STREAM = 3;
const RULES = `types:
  '*':
    rules:
      customerId: required, string
      total: required, number, min 0
      status: required, one of pending|paid|shipped
      items[].sku: required, min 5 chars
`;

export default async function streams(bench) {
  const timed = async (url, words, count) => {
    const { stdout } = await bench.run(`EVT_URL=${url} ${script('programs/streams.js')} ${words}`);
    const [done, seconds] = stdout.split(' ').map(Number);
    if (done !== count) throw new Error(`${words} gave ${done}, not ${count}`);
    return seconds;
  };
  const fill = (url, size) => timed(url, `fill ${size} ${EVENTS_A_STREAM}`, size * EVENTS_A_STREAM);

  const appends = bench.scaled(1000);
  bench.faster('`appendToStream` at an expected version, one at a time', {
    count: appends,
    seconds: await bench.repeat(() => timed(bench.emptyStore(), `append ${appends}`, appends)),
  });

  const many = bench.scaled(100_000);
  const few = Math.ceil(many / 10);
  const count = many * EVENTS_A_STREAM;
  const [large, small] = [bench.emptyStore(), bench.emptyStore()];
  bench.faster('The same, 1,000 streams at a time (one run)', { count, seconds: await fill(large, many) });
  await fill(small, few);

  const reads = bench.scaled(10_000);
  const microseconds = async (url, size) =>
    ((await bench.repeat(() => timed(url, `read ${size} ${reads}`, reads * EVENTS_A_STREAM))) / reads) * 1e6;
  bench.cheaper(`\`readStream\` of one stream among ${many.toLocaleString('en-US')}`, {
    value: await microseconds(large, many),
    unit: 'µs',
    baseline: 'a log a tenth the size',
    baselineValue: await microseconds(small, few),
    target: 1.5,
  });

  bench.faster(`A projector rebuilding ${many.toLocaleString('en-US')} documents`, {
    count,
    seconds: await bench.repeat(() => timed(large, 'project', count)),
  });
  for (const url of [large, small]) bench.discard(url);
  await validation(bench);
}

async function validation(bench) {
  const count = bench.scaled(200_000);
  const file = bench.events(count);
  const rules = bench.path('evt.yaml');
  writeFileSync(rules, RULES);
  const publish = (words, published, isValidated) =>
    bench.repeat(async () => {
      const url = bench.emptyStore();
      await bench.run(`${EVT} --url ${url} ${isValidated ? `apply -f ${rules}` : 'types'}`);
      const { seconds, stdout } = await bench.run(`${EVT} publish --url ${url} -o json ${words}`);
      if (JSON.parse(stdout).published !== published) throw new Error(`publish printed ${stdout}`);
      bench.discard(url);
      return seconds;
    });
  bench.faster('`publish --file`, every event validated', {
    count,
    seconds: await publish(`--file ${file}`, count, true),
    peer: 'without rules',
    peerSeconds: await publish(`--file ${file}`, count, false),
  });
  const one = 'Order.created --set customerId=c-1 --set total=42 --set status=paid';
  bench.cheaper('`publish` of one validated event', {
    value: 1000 * (await publish(one, 1, true)),
    unit: 'ms',
    baseline: 'without rules',
    baselineValue: 1000 * (await publish(one, 1, false)),
  });
}
