import { expect, onTestFinished } from 'vitest';
import { openTerminal } from '../../scripts/terminal.js';
import { EVT } from './cli.js';
import { inHome } from './files.js';

/** Runs the real evt command, or `program`, in a pseudo-terminal whose screen an emulator reads. */
export function inTerminal(words: string[], { columns = 100, rows = 30, env = {}, program = '' } = {}) {
  const options = { columns, rows, cwd: inHome(), env: { ...process.env, ...env } };
  const opened = openTerminal(program || process.execPath, program ? words : [EVT, ...words], options);
  const terminal = Object.assign(opened, {
    /** Everything that the program wrote. */
    raw: '',
    shows: (text: string | RegExp) => expect.poll(() => opened.screen).toMatch(text),
    hides: (text: string | RegExp) => expect.poll(() => opened.screen).not.toMatch(text),
  });
  opened.pty.onData((text: string) => {
    terminal.raw += text;
  });
  onTestFinished(() => opened.stop());
  return terminal;
}
