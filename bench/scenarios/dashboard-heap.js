// This scenario has its own file because it takes ten minutes at full scale.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { flood, withDashboard } from '../dashboard.js';
import { ROOT } from '../harness.js';

/** Events a second. Ten minutes at this rate fill about 2 GB of disk. */
const RATE = 10_000;

export default async function dashboardHeap(bench) {
  const seconds = Math.max(10, Math.round(600 * bench.scale));
  const [url, file] = [bench.emptyStore(), bench.path('heap')];
  const options = {
    nodeFlags: ['--expose-gc', '--require', join(ROOT, 'bench/programs/heap.cjs')],
    env: { HEAP_FILE: file },
  };
  const watch = async (terminal) => {
    await terminal.until((screen) => screen.includes('No events yet'));
    const flooding = flood(bench, url, { rate: RATE, seconds: seconds + 2 });
    for (const share of [0.1, 0.9]) {
      await sleep(seconds * share * 1000);
      process.kill(terminal.pid, 'SIGUSR2');
    }
    return flooding;
  };
  const rate = await withDashboard(bench, url, watch, options);
  const [early, late] = readFileSync(file, 'utf8').split('\n').map(Number);
  bench.discard(url);
  bench.cheaper(`Dashboard heap and buffers after ${seconds} s of ${rate} events/s`, {
    value: late,
    unit: 'MiB',
    baseline: `after ${seconds / 10} s`,
    baselineValue: early,
    target: 1.1,
  });
}
