import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { publish } from '../../src/core/publishing/publish.js';
import { KEY_TABLE } from '../../src/ui/keys.js';
import { widthOf } from '../../src/views/text-width.js';
import { event, failPending, open, subscribe } from '../support/broker.js';
import { EVT, evt, start } from '../support/cli.js';
import { inTerminal } from '../support/terminal.js';
import { dashboard, troubledShop } from './screen.js';

const flood = () => start('publish Flood.tick --count 1000000 --rate 5000 --set n=1');

/** Whether the header and footer are drawn, and every pane row has a border at both edges of the screen. */
function isFullyDrawn({ lines, emulator }) {
  const isClosed = (line) => /^[╭┏│┃╰┗].*[╮┓│┃╯┛]$/.test(line.trimEnd()) && widthOf(line.trimEnd()) === emulator.cols;
  return lines[0].startsWith(' evt') && lines.at(-1).includes('q quit') && lines.slice(1, -2).every(isClosed);
}

async function inShell() {
  const shell = inTerminal(['--norc', '-i'], { program: 'bash', env: { PS1: 'ready> ', HISTFILE: '' } });
  shell.type(`seq 101 160; before=$(stty -g); "${process.execPath}" "${EVT}"\r`);
  await shell.shows('? help');
  const isRestored = async (round: number) => {
    await shell.hides('? help');
    await shell.shows(/ready> *\n*$/);
    shell.type(`[ "$before" = "$(stty -g)" ] && echo restored-$((${round}))\r`);
    await shell.shows(`restored-${round}`);
    const { normal, active } = shell.emulator.buffer;
    const history = Array.from({ length: normal.length }, (_, row) => normal.getLine(row).translateToString(true));
    expect(active.type).toBe('normal');
    expect(history.filter((line) => /^1\d\d$/.test(line))).toHaveLength(60);
    expect(shell.raw.lastIndexOf('\x1b[?25h')).toBeGreaterThan(shell.raw.lastIndexOf('\x1b[?25l'));
  };
  return { shell, isRestored };
}

it('gives a one-line hint and exit 2 without a terminal, and a plain error for a wrong URL', async () => {
  expect(await evt([])).toMatchObject({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(/^.*needs a terminal.*\n$/),
  });
  const terminal = inTerminal(['--url', 'ftp://nowhere']);
  expect(await terminal.ended).toBe(2);
  expect(terminal.screen).toContain("is not a broker's URL");
});

it('survives resizing under load, suspends and comes back, and leaves the scrollback as it was', async () => {
  await troubledShop();
  flood();
  const { shell, isRestored } = await inShell();
  await shell.shows('Flood.tick');
  for (const [columns, rows] of [
    [50, 12],
    [100, 30],
    [250, 70],
    [80, 24],
    [100, 30],
  ]) {
    const from = shell.raw.length;
    shell.resize(columns, rows);
    await expect.poll(() => shell.raw.length > from && isFullyDrawn(shell)).toBe(true);
  }
  expect(shell.raw).not.toMatch(/\[[23]J/);
  shell.type('\x1a');
  await isRestored(1);
  shell.type('fg\r');
  await expect.poll(() => isFullyDrawn(shell)).toBe(true);
  shell.type('q');
  await isRestored(2);
});

it.each(['SIGTERM', 'SIGHUP', 'a crash'])('restores the terminal on %s', async (ending) => {
  const crash = `--import "data:text/javascript,process.on('SIGUSR2',()=>{throw(Error('ouch'))})"`;
  const ui = await dashboard([], { env: { NODE_OPTIONS: crash, CI: 'true' } });
  process.kill(ui.pid, ending === 'a crash' ? 'SIGUSR2' : ending);
  expect(await ui.ended).toBe(ending === 'a crash' ? 1 : 0);
  expect(ui.emulator.buffer.active.type).toBe('normal');
  expect(ui.emulator.modes.bracketedPasteMode).toBe(false);
  expect(ui.screen.trim()).toMatch(ending === 'a crash' ? /^evt: Unexpected: ouch/ : /^$/);
});

it('answers ? and Ctrl-C in a flood with a 5 MB event in it', async () => {
  const broker = await open();
  const ui = await dashboard();
  await publish(broker, [event('huge', { data: { items: Array(500_000).fill('12345678') } })]);
  await ui.after(['enter'], '"12345678"');
  flood();
  await ui.after(['?'], 'pause the subscription');
  await ui.after(['?', '3', 'f'], 'Flood.tick');
  ui.press('ctrl+c');
  expect(await ui.ended).toBe(0);
});

it('shows controls as escapes and wide text within its cell, and draws no colour under NO_COLOR', async () => {
  const broker = await open();
  const nasty = '\x1b[2J\x1b]0;pwned\x07\r\x9b31m\u202egnp';
  await subscribe(broker, 'billing');
  await publish(broker, [
    event(1, { subject: '注文完了注文完了注文完了注文完了' }),
    event(2, { type: 'Order.\u202ex', data: { [nasty]: nasty } }),
  ]);
  await failPending(broker, 'billing', () => nasty);
  const ui = await dashboard([], { env: { NO_COLOR: '1' } });
  const views: [string[], string | RegExp][] = [
    [['tab'], '┏ 4 Detail'],
    [['shift+tab', 'shift+tab'], /┏ 2 Dead[^$]*\\u001b\[/],
    [['enter'], '> dl-'],
    [['enter'], 'Attempt 1'],
    [['t'], 'attempt 1 failed'],
    [['3', 'e'], 'Same as'],
  ];
  for (const [keys, text] of views) {
    await ui.after(keys, text);
    await expect.poll(() => ui.lines.slice(1, -2).every((line) => widthOf(line.trimEnd()) === 120)).toBe(true);
  }
  for (const text of ['\x07', '\x9b', '\u202e', '\x1b[2J', '\x1b]']) expect(ui.raw).not.toContain(text);
  expect(ui.raw).not.toMatch(/\[(?:[349]\d|[12])m/);
});

it('lets no write through when every key is pressed in every view in read-only mode', async () => {
  const broker = await troubledShop();
  const path = broker.target.replace('sqlite:', '');
  const ui = await dashboard(['--read-only']);
  const stored = () => Buffer.concat([readFileSync(path), readFileSync(`${path}-wal`)]);
  const before = stored();
  const keys = new Set(Object.values(KEY_TABLE).flatMap((bindings) => bindings.flatMap(({ keys }) => keys)));
  for (const key of ['q', 'ctrl+c', 'ctrl+z', 'esc']) keys.delete(key);
  const writing = Object.values(KEY_TABLE).flatMap((bindings) =>
    bindings.flatMap(({ keys, writes }) => (writes ? keys : [])),
  );
  const views: [string[], string][][] = [
    [[['1'], '┏ 1 Sub']],
    [[['2'], '┏ 2 Dead']],
    [[['3'], '┏ 3 Events']],
    [[['3', '4'], '┏ 4 Detail']],
    [[['1', 'enter'], '┏ Subscription ']],
    [[['3', 'enter'], '┏ Event ']],
    [[['3', 't'], '┏ Trace']],
    [[['2', 'enter'], '> dl-']],
    [
      [['2', 'enter'], '> dl-'],
      [['enter'], '┏ Dead letter '],
    ],
    [[['3', ':', 'types', 'enter'], '> Order.created']],
    [[['3', ':', 'schedules', 'enter'], 'evt schedule add']],
    [[['3', ':', 'audit', 'enter'], 'sub create']],
  ];
  for (const steps of views) {
    for (const [way, text] of steps) await ui.after(way, text);
    // If any of the writing keys had opened a confirmation or a form, ? would not open the help.
    await ui.after([...writing, '?'], 'read-only: pause the subscription');
    // Each key is followed by keys that accept and then close any dialog. A doubled Esc needs no pause after it.
    for (const key of keys) ui.press(...steps[0][0], key, 'left', 'ctrl+u', 'enter', '\x1b\x1b');
    await ui.after(['3', ':', 'done'], '> done');
    await ui.escape('Go to a view');
  }
  await ui.after(['1', 'p'], 'is read-only here');
  expect(ui.screen).not.toContain('p pause');
  expect(stored().equals(before)).toBe(true);
});
