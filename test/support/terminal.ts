import { spawn } from '@lydell/node-pty';
import headless from '@xterm/headless';
import { expect, onTestFinished } from 'vitest';
import { EVT } from './cli.js';
import { inHome } from './files.js';

/** Runs the real command in a pseudo-terminal, with an emulator reading its screen. */
export function inTerminal(words: string[], { columns = 100, rows = 30, env = {} } = {}) {
  const emulator = new headless.Terminal({ cols: columns, rows, allowProposedApi: true });
  const pty = spawn(process.execPath, [EVT, ...words], {
    name: 'xterm-256color',
    cols: columns,
    rows,
    cwd: inHome(),
    env: { ...process.env, ...env },
  });
  let exited = false;
  const terminal = {
    emulator,
    pid: pty.pid,
    /** Everything that the program wrote. */
    raw: '',
    ended: new Promise<number>((resolve) =>
      pty.onExit(({ exitCode }) => {
        exited = true;
        emulator.write('', () => resolve(exitCode));
      }),
    ),
    get lines() {
      const { active } = emulator.buffer;
      return Array.from(
        { length: emulator.rows },
        (_, row) => active.getLine(active.baseY + row)?.translateToString(true) ?? '',
      );
    },
    get screen() {
      return terminal.lines.join('\n');
    },
    type: (keys: string) => pty.write(keys),
    shows: (text: string | RegExp) => expect.poll(() => terminal.screen).toMatch(text),
    resize(newColumns: number, newRows: number) {
      emulator.resize(newColumns, newRows);
      pty.resize(newColumns, newRows);
    },
  };
  pty.onData((text) => {
    terminal.raw += text;
    emulator.write(text);
  });
  onTestFinished(async () => {
    if (!exited) pty.kill('SIGKILL');
    await terminal.ended;
  });
  return terminal;
}
