import type { TypeSummary } from '../core/broker/log.js';
import { normalizePatterns } from '../core/patterns/pattern.js';
import { listTypes } from '../core/reading/types.js';
import { isoTimeOrNull } from '../core/time/instants.js';
import { paintOfType } from '../views/style.js';
import { formatAge, formatCount, formatRate } from '../views/words.js';
import type { Context } from './frame/context.js';
import { printList } from './frame/listing.js';
import { hintAtPatterns } from './frame/pattern-hints.js';
import type { Verb } from './frame/verb.js';

export function define(program: Verb): void {
  program
    .verb('types [pattern...]', 'list the event types seen, with counts, rates and last arrival')
    .examples('evt types', `evt types 'Order.*' -o json`)
    .run(run);
}

async function run(context: Context, written: string[]): Promise<void> {
  const { io } = context;
  const patterns = normalizePatterns(written);
  const broker = await context.broker();
  await printList<TypeSummary>(io, await listTypes(broker, patterns), {
    columns: [
      { title: 'TYPE', text: ({ type }) => type, paint: ({ type }) => paintOfType(io.style, type), shrinks: true },
      { title: 'COUNT', text: ({ count }) => formatCount(count), right: true },
      { title: 'RATE', text: ({ perSecond }) => formatRate(perSecond), right: true },
      { title: 'LAST', text: ({ lastAt }) => (lastAt === null ? '?' : `${formatAge(lastAt)} ago`), right: true },
    ],
    record: ({ type, count, perSecond, lastAt }) => ({
      type,
      count,
      rate: perSecond,
      lastAt: isoTimeOrNull(lastAt),
    }),
    empty:
      written.length > 0
        ? 'No type matches.'
        : `No events yet. Publish one: ${context.suggest('publish', 'Order.created')}`,
  });
  await hintAtPatterns(broker, patterns, io);
}
