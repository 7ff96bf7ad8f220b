import { once } from 'node:events';
import { join } from 'node:path';
import { openTerminal } from '../scripts/terminal.js';
import { ROOT } from './harness.js';

const PROGRAM = join(ROOT, 'bin/evt.js');
const DATA = '{"customerId":"c-1042","total":129.9,"status":"paid","city":"Nantes","items":[{"sku":"sku-17"}]}';

/** Runs the real dashboard at 120x32 for as long as `use` takes. */
export async function withDashboard(bench, url, use, { nodeFlags = [], env = {} } = {}) {
  const { NO_COLOR: _, ...coloured } = bench.env;
  const options = { columns: 120, rows: 32, env: { ...coloured, ...env } };
  const terminal = openTerminal(process.execPath, [...nodeFlags, PROGRAM, '--url', url], options);
  try {
    return await use(terminal);
  } finally {
    await terminal.stop();
  }
}

/** Publishes from another process, and returns the rate reached, formatted for the report. */
export async function flood(bench, url, { rate, seconds }) {
  const count = Math.round(rate * seconds);
  const started = performance.now();
  const words = ['publish', 'Flood.tick', '--data', DATA, '--count', count, '--rate', rate, '--url', url];
  const [code] = await once(bench.start(process.execPath, [PROGRAM, ...words.map(String)]), 'exit');
  if (code !== 0) throw new Error(`The flood exited with ${code}`);
  return (Math.round(count / (performance.now() - started)) * 1000).toLocaleString('en-US');
}
