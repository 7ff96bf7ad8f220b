import { expect } from 'vitest';
import { failPending, fill, open, subscribe } from '../support/broker.js';
import { inTerminal } from '../support/terminal.js';

/** What a terminal sends for each key that has a name. */
const CODES = {
  enter: '\r',
  esc: '\x1b',
  tab: '\t',
  'shift+tab': '\x1b[Z',
  space: ' ',
  backspace: '\x7f',
  delete: '\x1b[3~',
  up: '\x1b[A',
  down: '\x1b[B',
  right: '\x1b[C',
  left: '\x1b[D',
  home: '\x1b[H',
  end: '\x1b[F',
  pageup: '\x1b[5~',
  pagedown: '\x1b[6~',
};

const codeOf = (key: string) =>
  CODES[key] ?? (/^ctrl\+.$/.test(key) ? String.fromCharCode(key.charCodeAt(5) - 96) : key);

/** Starts the real dashboard, and waits until it has read the broker. */
export async function dashboard(words: string[] = [], options = {}) {
  const terminal = inTerminal(words, { columns: 120, rows: 32, ...options });
  const ui = Object.assign(terminal, {
    /** Sends named keys or plain text. Esc must come last, or it forms an escape sequence with the next key. */
    press: (...keys: string[]) => terminal.type(keys.map(codeOf).join('')),
    paste: (text: string) => terminal.type(`\x1b[200~${text}\x1b[201~`),
    async after(keys: string[], text: string | RegExp) {
      ui.press(...keys);
      await terminal.shows(text);
    },
    async escape(gone: string | RegExp) {
      await terminal.shows(gone);
      ui.press('esc');
      await terminal.hides(gone);
    },
    /** Polls the text that the dashboard last copied to the clipboard with OSC 52. */
    copied: () =>
      expect.poll(() => Buffer.from(terminal.raw.split('\x1b]52;c;').at(-1).split('\x07')[0], 'base64').toString()),
  });
  await ui.shows('? help');
  await ui.hides(/Reading…|looking back|Waiting for \w+:/);
  return ui;
}

/** Publishes twelve orders. `billing` dead-letters nine as timed out and three as declined; `mailer` handles none. */
export async function troubledShop() {
  const broker = await open();
  await subscribe(broker, 'billing', { patterns: ['Order.*'] });
  await subscribe(broker, 'mailer', { patterns: ['Order.*'] });
  await fill(broker, 12);
  await failPending(broker, 'billing', ({ stored: { id } }) => (id % 4 ? `Timeout after ${id}ms` : 'Card declined'));
  return broker;
}

/** Matches the selected row of the Events pane, if its data holds `n`. */
export const chosenEvent = (n: number) => new RegExp(`> \\d\\d:.*\\{"n":"${n}"\\}`);
