import type { Target } from '../../brokers/contexts.js';
import { invalid, quoted } from '../../core/errors.js';
import { escapeTerminal } from '../../core/escape-terminal.js';
import type { Dashboard } from '../dashboard-state.js';
import { candidatesFor } from '../dialogs/completion.js';
import { prompt } from '../dialogs/prompt.js';
import { whileRunning } from '../dialogs/while-running.js';
import { TargetConnection } from '../live/connection.js';
import { LIST_PANES } from '../panes/list-panes.js';
import { explain } from '../status-message.js';

/** The name shown in the context list for the broker that evt started on, if that broker has no context. */
const START = 'start';

async function switchTo(dashboard: Dashboard, name: string, target: Target): Promise<void> {
  const connection = new TargetConnection(target, () => dashboard.requestFrame());
  const open = (signal: AbortSignal) => {
    signal.addEventListener('abort', () => dashboard.signal === connection.signal || connection.abort());
    return dashboard.connect(connection);
  };
  const lines = () => [connection.problem ? `${explain(connection.problem)}; trying again` : 'One moment…'];
  await whileRunning(dashboard, `Connecting to ${escapeTerminal(name)}`, open, { lines });
  if (dashboard.signal === connection.signal) dashboard.message.say(`Now on ${name}`, 'green', dashboard.command());
}

export async function goTo(dashboard: Dashboard): Promise<void> {
  const { options } = dashboard;
  const places = new Map<string, () => unknown>();
  for (const [name, { view, words }] of dashboard.overview ? LIST_PANES : []) {
    places.set(name, () => {
      dashboard.open(view(dashboard));
      dashboard.message.say('', 'dim', dashboard.command(...words));
    });
  }
  const add = (name: string, target: () => Target) =>
    places.set(places.has(name) ? `@${name}` : name, () => switchTo(dashboard, name, target()));
  for (const name of options.contexts()) add(name, () => options.targetOf(name));
  if (options.target.context === undefined) add(START, () => options.target);
  const known = [...places.keys()];
  const go = await prompt(dashboard, {
    title: 'Go to a view or a context',
    kind: 'go',
    read(text) {
      const name = text.trim();
      if (name === 'q') return () => dashboard.end();
      const [only, other] = candidatesFor(name, known);
      const place = places.get(name) ?? (only !== undefined && other === undefined ? places.get(only) : undefined);
      if (!place) throw invalid(other ? 'Type more of the name' : `There is no view or context ${quoted(name)}`);
      return place;
    },
    words: (text) => ({ word: text, known }),
  });
  await go?.();
}
