import type { Target } from '../../brokers/contexts.js';
import { invalid, quoted } from '../../core/errors.js';
import { visible } from '../../core/visible.js';
import type { Desk } from '../desk.js';
import { candidatesFor } from '../dialogs/completion.js';
import { prompt } from '../dialogs/prompt.js';
import { working } from '../dialogs/working.js';
import { Link } from '../live/link.js';
import { explain } from '../message.js';
import { CATALOGUES } from '../panes/catalogues.js';

/** The way back to a first target that has no name. */
const START = 'start';

async function switchTo(desk: Desk, name: string, target: Target): Promise<void> {
  const link = new Link(target, () => desk.changed());
  const open = (signal: AbortSignal) => {
    signal.addEventListener('abort', () => desk.signal === link.signal || link.abort());
    return desk.connect(link);
  };
  const lines = () => [link.problem ? `${explain(link.problem)}; trying again` : 'One moment…'];
  await working(desk, `Connecting to ${visible(name)}`, open, { lines });
  if (desk.signal === link.signal) desk.message.say(`Now on ${name}`, 'green', desk.command());
}

export async function goTo(desk: Desk): Promise<void> {
  const { options } = desk;
  const places = new Map<string, () => unknown>();
  for (const [name, { view, words }] of desk.board ? CATALOGUES : []) {
    places.set(name, () => {
      desk.open(view(desk));
      desk.message.say('', 'dim', desk.command(...words));
    });
  }
  const add = (name: string, target: () => Target) =>
    places.set(places.has(name) ? `@${name}` : name, () => switchTo(desk, name, target()));
  for (const name of options.contexts()) add(name, () => options.targetOf(name));
  if (options.target.context === undefined) add(START, () => options.target);
  const known = [...places.keys()];
  const go = await prompt(desk, {
    title: 'Go to a view or a context',
    kind: 'go',
    read(text) {
      const name = text.trim();
      if (name === 'q') return () => desk.end();
      const [only, other] = candidatesFor(name, known);
      const place = places.get(name) ?? (only !== undefined && other === undefined ? places.get(only) : undefined);
      if (!place) throw invalid(other ? 'Type more of the name' : `There is no view or context ${quoted(name)}`);
      return place;
    },
    words: (text) => ({ word: text, known }),
  });
  await go?.();
}
