import { letterRecord } from '../../core/dead-letters/json-record.js';
import { findLetter } from '../../core/dead-letters/select.js';
import { letterLines } from '../../views/letter.js';
import type { Context } from '../runtime/context.js';
import type { Verb } from '../runtime/verb.js';

export function defineShow(dlq: Verb): void {
  dlq
    .verb('show <id>', "show a dead letter's event, its message's headers, each attempt and earlier replays")
    .examples('evt dlq show dl-17', 'evt dlq show dl-17 --reveal')
    .run(run);
}

async function run(context: Context, id: string): Promise<void> {
  const { io } = context;
  await context.approve('list-letters');
  const letter = await findLetter(await context.broker(), id, context.signal);
  await (io.json ? io.writeRecords([letterRecord(letter)]) : io.writeLines(letterLines(letter, context.view)));
}
