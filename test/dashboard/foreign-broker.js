// Runs the dashboard on a fake foreign broker, which records its taps, scans and replays in the file `calls`.
// SIGUSR2 toggles the broker between connected and disconnected.
import { appendFileSync } from 'node:fs';
import { runDashboard } from '../../dist/ui.js';

const note = (call) => appendFileSync('calls', `${call}\n`);
const json = '{"specversion":"1.0","id":"a","source":"/x","type":"order.made"}';
const letter = { id: 'm-1', ref: 'm-1', subscription: 'orders', state: 'dead', error: 'rejected', attempts: null };
const unknown = { pending: null, inFlight: null, expired: null, handled: null, oldestPendingAt: null, workers: null };
let connected = true;

const broker = {
  target: 'other://bus',
  traits: {
    name: 'the other broker',
    foreign: true,
    maxEventBytes: 1000,
    readsBackward: false,
    lacks: { writer: 'It only listens.' },
  },
  check: async (verb) => (verb === 'tail' ? { level: 'side-effects', why: 'Tailing binds a queue.' } : undefined),
  reader: {
    async open() {
      note('tap');
      return (async function* () {
        yield { lines: Buffer.from(`${json}\n`), count: 1, last: '1', notice: '3 events were dropped' };
        await new Promise(() => {});
      })();
    },
  },
  subscriptions: {
    list: async () => [{ name: 'orders', patterns: ['order.#'], pendingExact: false, dead: 1, ...unknown }],
  },
  deadLetters: {
    async *scan() {
      note('scan');
      yield [{ ...letter, failedAt: Date.now(), json }];
    },
    async replay({ refs }) {
      note(`replay ${refs}`);
      return { stale: [], failed: [] };
    },
  },
  close: async () => {},
};

async function open({ onConnection }) {
  process.on('SIGUSR2', () => {
    connected = !connected;
    onConnection(connected, 'Cannot reach other://user:hunter2@bus');
  });
  return broker;
}

await runDashboard({
  target: { url: 'other://bus', readOnly: false, flags: [] },
  selection: { patterns: ['*'] },
  notice: 'A line that stays',
  mask: () => false,
  signal: new AbortController().signal,
  contexts: () => [],
  open,
});
