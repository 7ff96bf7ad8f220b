// Makes docs/dashboard.svg: runs the real `evt demo` in a terminal emulator, and draws its screen. Build first.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { screenSvg } from './screen-svg.js';
import { openTerminal } from './terminal.js';

/** The shop runs this long before the screen is captured, so that the trends have a shape. */
const TRADING_MS = 14_000;

const root = join(import.meta.dirname, '..');
const home = mkdtempSync(join(tmpdir(), 'evt-'));
const terminal = openTerminal(process.execPath, [join(root, 'bin/evt.js'), 'demo'], {
  columns: 132,
  rows: 34,
  env: { PATH: process.env.PATH, EVT_HOME: home },
});
try {
  await terminal.until((screen) => screen.includes('in 2 groups'));
  await sleep(TRADING_MS);
  terminal.type('p');
  await terminal.until((screen) => screen.includes('held'));
  const created = terminal.lines.filter((line) => /^┃. \d\d:/.test(line)).reverse();
  terminal.type('k'.repeat(created.findIndex((line, back) => back > 3 && /^┃ {2}\S+ {2}Order\.created/.test(line))));
  await terminal.until((screen) => /billing +(?:passed|dead)/.test(screen) && /> \S+ {2}Order\.created/.test(screen));
  writeFileSync(join(root, 'docs/dashboard.svg'), screenSvg(terminal.emulator));
} finally {
  await terminal.stop('SIGTERM');
  rmSync(home, { recursive: true, force: true, maxRetries: 5 });
}
