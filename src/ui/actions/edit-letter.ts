import type { Letter } from '../../core/broker/dead-letters.js';
import { editCheckFor, eventOfLetter, letterEditor } from '../../core/dead-letters/edit.js';
import { invalid } from '../../core/errors.js';
import { escapeTerminal } from '../../core/escape-terminal.js';
import { StoredEvent } from '../../core/events/stored-event.js';
import { setValue } from '../../core/json/edit.js';
import { differenceLines } from '../../views/difference.js';
import type { Dashboard } from '../dashboard-state.js';
import { showForm } from '../dialogs/form.js';
import type { Fact } from '../panes/facts.js';
import { EditableData, masked } from './editable-data.js';
import { replay } from './replay.js';

export async function editAndReplay(dashboard: Dashboard, name: string | undefined, letter: Letter): Promise<void> {
  const { broker } = dashboard.session;
  const original = eventOfLetter(letter);
  const data = new EditableData(StoredEvent.of(original), dashboard.json.mask);
  let agreed: { json: string; facts: Fact[] } | undefined;
  await showForm(dashboard, {
    title: `Edit ${escapeTerminal(letter.id)} and replay it to ${escapeTerminal(letter.subscription)}`,
    button: 'Review',
    fields: [{ label: 'Data', input: data.input }],
    async check() {
      const { json } = data;
      if (json === undefined) throw invalid('The data is empty', 'For none, write null.');
      const edited = setValue(original, ['data'], json);
      const delivered = await (await editCheckFor(broker))(letter, edited);
      const changes = differenceLines(original, delivered, dashboard.json, ['id', 'causationid', 'correlationid']);
      const facts = changes.map((line, at): Fact => [at === 0 ? 'Changes' : '', line]);
      return {
        facts: [['Failed', dashboard.style.red(escapeTerminal(letter.error.slice(0, 160)))], ...facts],
        send() {
          if (changes.length === 0)
            throw invalid('Nothing is changed yet', 'To replay it as it is, press esc and then r.');
          agreed = { json, facts };
        },
      };
    },
  });
  if (!agreed) return;
  const { json, facts } = agreed;
  await replay(
    dashboard,
    { name, ids: [letter.id] },
    { errors: [letter.error] },
    {
      editor: await letterEditor(broker, (event) => setValue(event, ['data'], json)),
      facts,
      words: ['--set', `data=${masked(json, ['data'], dashboard.json.mask)}`],
      exactWords: ['--set', `data=${json}`],
    },
  );
}
