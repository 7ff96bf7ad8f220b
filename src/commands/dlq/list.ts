import type { Letter } from '../../core/broker/dead-letters.js';
import { letterRecord } from '../../core/dead-letters/json-record.js';
import { nothingLeftOut, selectLetters } from '../../core/dead-letters/select.js';
import { StoredEvent } from '../../core/events/stored-event.js';
import { formatAge, formatCount } from '../../views/format.js';
import { describeNone } from '../../views/moves.js';
import type { Column } from '../../views/table.js';
import type { Context } from '../runtime/context.js';
import { TABLE_ROWS } from '../runtime/listing.js';
import { tableLines } from '../runtime/table.js';
import type { Verb } from '../runtime/verb.js';
import { assertFinished, noteLeftOut, type SelectorFlags, selectorOf, withSelectorFlags } from './selector-flags.js';

export function defineList(dlq: Verb): void {
  withSelectorFlags(dlq.verb('list [subscription]', 'list dead letters, oldest first').alias('ls'))
    .examples(
      'evt dlq list',
      'evt dlq list billing --error timeout --since 1h',
      'evt dlq list -o json | jq .event.data',
    )
    .run(run);
}

type Row = Pick<Letter, 'id' | 'subscription' | 'failedAt' | 'attempts' | 'error'> & { type: string };

/** Keeps only what the table shows, because the table holds all its rows and an event may be large. */
function rowOf({ id, subscription, failedAt, attempts, error, json }: Letter): Row {
  return {
    id,
    subscription,
    failedAt,
    attempts,
    error,
    type: json === undefined ? '(gone)' : StoredEvent.of(json).type,
  };
}

async function run(context: Context, name: string | undefined, flags: SelectorFlags): Promise<void> {
  const { io, signal } = context;
  const broker = await context.broker();
  await context.approve('list-letters', name);
  const leftOut = nothingLeftOut();
  const shown: Row[] = [];
  let total = 0;
  for await (const letters of selectLetters(
    broker,
    selectorOf(name, flags),
    { detail: 'event', messages: io.json, leftOut },
    signal,
  )) {
    total += letters.length;
    if (io.json) await io.writeRecords(letters.map((letter) => letterRecord({ ...letter, rounds: undefined })));
    else for (const letter of letters.slice(0, (flags.limit ?? TABLE_ROWS) - shown.length)) shown.push(rowOf(letter));
  }
  if (!io.json) {
    const columns: Column<Row>[] = [
      { title: 'ID', text: ({ id }) => id },
      { title: 'SUBSCRIPTION', text: ({ subscription }) => subscription },
      { title: 'TYPE', text: ({ type }) => type, minWidth: 12 },
      { title: 'FAILED', optional: true, text: ({ failedAt }) => `${formatAge(failedAt)} ago`, right: true },
      { title: 'TRIES', optional: true, text: ({ attempts }) => formatCount(attempts), right: true },
      { title: 'ERROR', text: ({ error }) => error, paint: () => io.style.red, minWidth: 12 },
    ];
    if (total === 0) {
      if (!signal.aborted) io.printNote(describeNone(leftOut, 'No dead letters.'));
    } else await io.writeLines(tableLines(io, columns, shown));
    if (total > shown.length)
      io.printNote(
        `Showing the oldest ${shown.length} of ${formatCount(total)}. Use --limit for more, -o json for all, or dlq groups for their causes.`,
      );
  }
  noteLeftOut(context, leftOut);
  assertFinished(signal);
}
