import type { StreamSummary } from '../../core/broker/log.js';
import { categoryOf } from '../../core/events/cloud-event.js';
import { checkCategory, listStreams } from '../../core/streams/read.js';
import { parseCount } from '../../core/subscriptions/settings.js';
import { isoTimeOrNull } from '../../core/time/instants.js';
import { formatAge } from '../../views/format.js';
import type { Context } from '../runtime/context.js';
import { LIMIT_FLAG, type Listing, printLongList } from '../runtime/listing.js';
import type { Verb } from '../runtime/verb.js';

export function defineList(stream: Verb): void {
  stream
    .verb('list', 'list streams with their versions')
    .alias('ls')
    .flag('--category <name>', 'only this category: order-123 is in order', checkCategory)
    .flag(...LIMIT_FLAG, parseCount)
    .examples('evt stream list', 'evt stream list --category order -o json')
    .run(run);
}

async function run(context: Context, { category, limit }: { category?: string; limit?: number }): Promise<void> {
  const { io } = context;
  const listing: Listing<StreamSummary> = {
    columns: [
      { title: 'NAME', text: ({ name }) => name, paint: () => io.style.bold },
      { title: 'VERSION', text: ({ version }) => String(version), right: true },
      { title: 'LAST', text: ({ lastAt }) => (lastAt === null ? '?' : `${formatAge(lastAt)} ago`), right: true },
    ],
    record: ({ name, version, lastAt }) => ({
      name,
      category: categoryOf(name),
      version,
      lastAt: isoTimeOrNull(lastAt),
    }),
    empty:
      category === undefined
        ? `No streams yet. Start one: ${context.suggest('publish', 'Order.created', '--stream', 'order-1')}`
        : 'No stream is in that category.',
  };
  await printLongList(io, listStreams(await context.broker(), category), listing, limit);
}
