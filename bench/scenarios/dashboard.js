import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, PermanentError } from '../../dist/sdk.js';
import { flood, withDashboard } from '../dashboard.js';
import { EVT, median } from '../harness.js';

const FLOOD = { rate: 50_000, seconds: 8 };
/** The period is long so that V8's single heap compaction after opening is not mistaken for the cost of idling. */
const IDLE_SECONDS = 120;
/** The dashboard is not idle at first, as it redraws the ages of new dead letters each second. */
const SETTLE_SECONDS = 20;

const showsEvents = (screen) => /> \d\d:\d\d:\d\d\.\d{3}/.test(screen) && !screen.includes('Reading…');

export default async function dashboard(bench) {
  await keyPress(bench);
  await opening(bench);
  await idleness(bench);
}

/** The median milliseconds from a key to the output that shows its effect. The key moves between two panes. */
async function keyToPaint(terminal, seconds) {
  const times = [];
  for (const endAt = performance.now() + seconds * 1000; performance.now() < endAt; ) {
    const pane = terminal.screen.includes('┏ 3 ') ? '2' : '3';
    const pressedAt = performance.now();
    terminal.type(pane);
    times.push((await terminal.until((screen) => screen.includes(`┏ ${pane} `))) - pressedAt);
    await sleep(100 + Math.random() * 100);
  }
  return median(times);
}

async function keyPress(bench) {
  const url = bench.emptyStore();
  await flood(bench, url, { rate: 2000, seconds: 0.5 });
  await withDashboard(bench, url, async (terminal) => {
    await terminal.until(showsEvents);
    await keyToPaint(terminal, 2);
    const idle = await keyToPaint(terminal, 4);
    const flooding = flood(bench, url, FLOOD);
    await sleep(1000);
    const flooded = await keyToPaint(terminal, FLOOD.seconds - 1.5);
    const rate = await flooding;
    await bench.run(`${EVT} publish Flood.last --url ${url}`);
    const endedAt = performance.now();
    const shownAt = await terminal.until((screen) => screen.includes('Flood.last'));
    bench.cheaper(`Key press to paint at 120x32, with ${rate} events/s arriving`, {
      value: flooded,
      unit: 'ms',
      baseline: 'idle',
      baselineValue: idle,
      target: 2,
    });
    bench.cheaper('The last event of that flood is on the screen after', { value: shownAt - endedAt, unit: 'ms' });
  });
  bench.discard(url);
}

async function opening(bench) {
  const open = async (count) => {
    const url = await bench.store(count);
    return bench.repeat(() => {
      const started = performance.now();
      return withDashboard(bench, url, async (terminal) => (await terminal.until(showsEvents)) - started);
    });
  };
  const events = (count) => `${count.toLocaleString('en-US')} events`;
  bench.cheaper(`Opening the dashboard on ${events(bench.count * 10)}`, {
    baselineValue: await open(bench.count),
    value: await open(bench.count * 10),
    unit: 'ms',
    baseline: events(bench.count),
    target: 1.5,
  });
}

async function storeWithDeadLetters(bench, { letters, subscriptions }) {
  const url = bench.emptyStore();
  const { on, idle, close } = connect({ url, log: () => undefined });
  let failures = 0;
  const fail = () => {
    throw new PermanentError(`Timeout after ${failures++}ms`);
  };
  const others = Array.from({ length: subscriptions - 1 }, (_, n) => on(`Other${n}.*`, () => {}, { name: `s${n}` }));
  await Promise.all([on('Flood.*', fail, { name: 'billing' }), ...others].map(({ ready }) => ready));
  await flood(bench, url, { rate: letters * 10, seconds: 0.1 });
  await idle({ timeout: '5m' });
  await close();
  return url;
}

/** Linux counts user and system time in hundredths of a second. */
function ticksOf({ pid }) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(' ').slice(13, 15);
  return Number(user) + Number(system);
}

async function idleness(bench) {
  const sizes = [
    { letters: 100, subscriptions: 5 },
    { letters: bench.scaled(100_000), subscriptions: bench.scaled(1000) },
  ];
  const urls = [];
  for (const size of sizes) urls.push(await storeWithDeadLetters(bench, size));
  const measure = async (terminal) => {
    await terminal.until((screen) => screen.includes('in 1 group'));
    await sleep(SETTLE_SECONDS * 1000);
    const before = ticksOf(terminal);
    await sleep(IDLE_SECONDS * 1000);
    return (ticksOf(terminal) - before) / IDLE_SECONDS;
  };
  const values = await Promise.all(urls.map((url) => withDashboard(bench, url, measure)));
  const span = `${SETTLE_SECONDS} to ${SETTLE_SECONDS + IDLE_SECONDS} s`;
  for (const [index, size] of sizes.entries()) {
    const [letters, subscriptions] = Object.values(size).map((count) => count.toLocaleString('en-US'));
    bench.cheaper(
      `An idle dashboard, ${span} after opening, with ${letters} dead letters and ${subscriptions} subscriptions`,
      {
        value: values[index],
        unit: '% of a core',
        baseline: 'the limit',
        baselineValue: 1,
        target: 1,
      },
    );
  }
}
