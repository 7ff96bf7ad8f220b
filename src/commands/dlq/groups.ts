import { groupLetters, type LetterGroup } from '../../core/dead-letters/groups.js';
import { isoTime } from '../../core/time/instants.js';
import { counted, formatAge, formatCount } from '../../views/format.js';
import { describeNone } from '../../views/moves.js';
import type { Context } from '../runtime/context.js';
import { printList } from '../runtime/listing.js';
import type { Verb } from '../runtime/verb.js';
import { assertFinished, noteLeftOut, type SelectorFlags, selectorOf, withSelectorFlags } from './selector-flags.js';

const TABLE_ROWS = 50;

export function defineGroups(dlq: Verb): void {
  withSelectorFlags(dlq.verb('groups [subscription]', 'count dead letters by cause, largest group first'))
    .examples('evt dlq groups', 'evt dlq groups billing --since 1h')
    .run(run);
}

async function run(context: Context, name: string | undefined, flags: SelectorFlags): Promise<void> {
  const { io, signal } = context;
  await context.approve('list-letters', name);
  const { groups, ungrouped, leftOut } = await groupLetters(await context.broker(), selectorOf(name, flags), signal);
  assertFinished(signal);
  const shown = io.json ? groups : groups.slice(0, TABLE_ROWS);
  await printList<LetterGroup>(io, shown, {
    columns: [
      { title: 'GROUP', text: ({ id }) => id },
      { title: 'COUNT', text: ({ count }) => formatCount(count), right: true },
      { title: 'SUBSCRIPTION', text: ({ subscription }) => subscription },
      { title: 'FIRST', optional: true, text: ({ firstAt }) => `${formatAge(firstAt)} ago`, right: true },
      { title: 'LAST', text: ({ lastAt }) => `${formatAge(lastAt)} ago`, right: true },
      { title: 'LATEST', optional: true, text: ({ sampleId }) => sampleId },
      { title: 'ERROR', text: ({ error }) => error, paint: () => io.style.red, minWidth: 12 },
    ],
    record: ({ id, firstAt, lastAt, sampleId, sampleError, ...rest }) => ({
      group: id,
      ...rest,
      firstAt: isoTime(firstAt),
      lastAt: isoTime(lastAt),
      latest: { id: sampleId, error: sampleError },
    }),
    empty: describeNone(leftOut, 'No dead letters.'),
  });
  if (groups.length > shown.length)
    io.printNote(`Showing the largest ${TABLE_ROWS} of ${formatCount(groups.length)} groups. Use -o json for all.`);
  if (ungrouped > 0)
    io.printNote(
      `${counted(ungrouped, 'dead letter')} with still other causes left out; narrow the selection.`,
      'yellow',
    );
  noteLeftOut(context, leftOut);
}
