import { assertWritable } from '../core/broker/read-only.js';
import { goTo } from './actions/go.js';
import { publishNew } from './actions/publish.js';
import { copy } from './actions/share.js';
import type { Desk } from './desk.js';
import { type Actions, bindingOf } from './keys.js';
import { helpPage } from './panes/help.js';

/** What the keys do just now. */
export function actionsOn(desk: Desk): Actions {
  const { board, dialog, opened } = desk;
  const { command } = desk.message;
  const always: Actions = {
    suspend: () => desk.suspend(),
    // In a dialog a stray q must not end a replay halfway.
    quit: (key) => (dialog && key === 'q') || desk.end(),
    copyCommand: command !== undefined && !dialog?.insert && (() => copy(desk, 'the command', command)),
  };
  if (dialog) return { ...always, ...dialog.actions() };
  const onBoard = opened.length === 0;
  const own = desk.view.actions();
  return {
    ...always,
    help: () => desk.open(helpPage(desk)),
    go: () => goTo(desk),
    reveal: () => {
      desk.revealed = !desk.revealed;
    },
    pane: board && ((key) => desk.showPane(Number(key) - 1)),
    nextPane: board && onBoard && ((key) => desk.showPane((board.focus + (key === 'tab' ? 1 : 3)) % 4)),
    publish: board && (() => publishNew(desk)),
    refresh: board && (() => desk.session.refresh()),
    ...own,
    back: own.back || (!onBoard && (() => opened.pop())),
  };
}

function press(desk: Desk, key: string): void {
  const { dialog } = desk;
  desk.message.clear();
  desk.board?.session.stir();
  if (dialog?.insert && (key === 'space' || [...key].length === 1)) return dialog.insert(key === 'space' ? ' ' : key);
  const actions = actionsOn(desk);
  const binding = bindingOf(key, actions);
  const action = binding && actions[binding.action];
  if (!action) return;
  desk.attempt(() => {
    if (binding.writes) assertWritable(desk.session.broker);
    return action(key);
  });
}

function paste(desk: Desk, text: string): void {
  if (desk.dialog?.insert) desk.dialog.insert(text);
  else desk.message.say('Pasted text is ignored here. To publish it, press n first.', 'yellow');
}

/** Takes input in order. What one key sets off, such as opening a form, is in place before the next is read. */
export class Keyboard {
  private turn = Promise.resolve();

  constructor(private readonly desk: Desk) {}

  press(key: string): void {
    this.inTurn(() => press(this.desk, key));
  }

  paste(text: string): void {
    this.inTurn(() => paste(this.desk, text));
  }

  private inTurn(handle: () => void): void {
    this.turn = this.turn
      .then(async () => {
        const { dialog } = this.desk;
        handle();
        this.desk.answered();
        if (dialog && dialog !== this.desk.dialog) await new Promise(setImmediate);
      })
      .catch(this.desk.end);
  }
}
