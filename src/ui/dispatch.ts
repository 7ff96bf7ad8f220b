import { assertWritable } from '../core/broker/read-only.js';
import { copy } from './actions/copy-and-save.js';
import { goTo } from './actions/go-to.js';
import { publishNew } from './actions/publish.js';
import type { Dashboard } from './dashboard-state.js';
import { type Actions, bindingOf } from './keys.js';
import { helpPage } from './panes/help.js';

export function actionsOn(dashboard: Dashboard): Actions {
  const { overview, dialog, opened } = dashboard;
  const { command } = dashboard.message;
  const always: Actions = {
    suspend: () => dashboard.suspend(),
    // Ignore q while a dialog is open, so that a stray key press cannot end a replay halfway.
    quit: (key) => (dialog && key === 'q') || dashboard.end(),
    copyCommand: command !== undefined && !dialog?.insert && (() => copy(dashboard, 'the command', command)),
  };
  if (dialog) return { ...always, ...dialog.actions() };
  const isOnOverview = opened.length === 0;
  const own = dashboard.view.actions();
  return {
    ...always,
    help: () => dashboard.open(helpPage(dashboard)),
    go: () => goTo(dashboard),
    reveal: () => {
      dashboard.revealed = !dashboard.revealed;
    },
    pane: overview && ((key) => dashboard.showPane(Number(key) - 1)),
    nextPane: overview && isOnOverview && ((key) => dashboard.showPane((overview.focus + (key === 'tab' ? 1 : 3)) % 4)),
    publish: overview && (() => publishNew(dashboard)),
    refresh: overview && (() => dashboard.session.refresh()),
    ...own,
    back: own.back || (!isOnOverview && (() => opened.pop())),
  };
}

function press(dashboard: Dashboard, key: string): void {
  const { dialog } = dashboard;
  dashboard.message.clear();
  dashboard.overview?.session.noteActivity();
  if (dialog?.insert && (key === 'space' || [...key].length === 1)) return dialog.insert(key === 'space' ? ' ' : key);
  const actions = actionsOn(dashboard);
  const binding = bindingOf(key, actions);
  const action = binding && actions[binding.action];
  if (!action) return;
  dashboard.runAction(() => {
    if (binding.writes) assertWritable(dashboard.session.broker);
    return action(key);
  });
}

function paste(dashboard: Dashboard, text: string): void {
  if (dashboard.dialog?.insert) dashboard.dialog.insert(text);
  else dashboard.message.say('Pasted text is ignored here. To publish it, press n first.', 'yellow');
}

/** Handles input in order. The effect of one key, such as opening a form, is in place before the next key is read. */
export class Keyboard {
  private queue = Promise.resolve();

  constructor(private readonly dashboard: Dashboard) {}

  press(key: string): void {
    this.enqueue(() => press(this.dashboard, key));
  }

  paste(text: string): void {
    this.enqueue(() => paste(this.dashboard, text));
  }

  private enqueue(handle: () => void): void {
    this.queue = this.queue
      .then(async () => {
        const { dialog } = this.dashboard;
        handle();
        this.dashboard.requestFrameNow();
        if (dialog && dialog !== this.dashboard.dialog) await new Promise(setImmediate);
      })
      .catch(this.dashboard.end);
  }
}
