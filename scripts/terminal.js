import { spawn } from '@lydell/node-pty';
import headless from '@xterm/headless';

/** Runs a program in a pseudo-terminal, with an emulator reading its screen. For tests, benchmarks and the picture. */
export function openTerminal(program, words, { columns = 100, rows = 30, cwd, env = process.env } = {}) {
  const emulator = new headless.Terminal({ cols: columns, rows, allowProposedApi: true });
  const pty = spawn(program, words, { name: 'xterm-256color', cols: columns, rows, cwd, env });
  const watchers = new Set();
  let exited = false;
  const terminal = {
    emulator,
    pty,
    pid: pty.pid,
    ended: new Promise((resolve) =>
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
    type: (keys) => pty.write(keys),
    /** Resolves as soon as the screen passes `test`, with the time at which the passing output arrived. */
    until(test, limitMs = 60_000) {
      return new Promise((resolve, reject) => {
        const check = (cameAt) => {
          if (!test(terminal.screen)) return;
          clearTimeout(timer);
          watchers.delete(check);
          resolve(cameAt);
        };
        const timer = setTimeout(() => reject(new Error(`The screen never met ${test}:\n${terminal.screen}`)), limitMs);
        watchers.add(check);
        check(performance.now());
      });
    },
    resize(newColumns, newRows) {
      emulator.resize(newColumns, newRows);
      pty.resize(newColumns, newRows);
    },
    stop(signal = 'SIGKILL') {
      if (!exited) pty.kill(signal);
      return terminal.ended;
    },
  };
  pty.onData((text) => {
    const cameAt = performance.now();
    emulator.write(text, () => {
      for (const check of watchers) check(cameAt);
    });
  });
  return terminal;
}
