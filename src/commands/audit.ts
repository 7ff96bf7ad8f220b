import { type AuditEntry, type AuditQuery, readAudit } from '../core/operations/audit.js';
import { parseCount } from '../core/subscriptions/settings.js';
import { checkTimeRange, isoTime, parseTime } from '../core/time/instants.js';
import { describeChange } from '../views/audit.js';
import { formatMoment } from '../views/format.js';
import type { Context } from './runtime/context.js';
import { LIMIT_FLAG, type Listing, printLongList } from './runtime/listing.js';
import type { Verb } from './runtime/verb.js';

export function define(program: Verb): void {
  program
    .verb('audit [name]', 'show who changed what, when and why, newest first')
    .option('--action <words>', 'such as replay, or "sub pause"')
    .option('--by <operator>', "text in the operator's user@host")
    .flag('--since <time>', 'at this time, or this long ago, or later', (text) => parseTime(text))
    .flag('--until <time>', 'at this time, or this long ago, or earlier', (text) => parseTime(text))
    .flag(...LIMIT_FLAG, parseCount)
    .examples('evt audit', 'evt audit billing --since 1d', 'evt audit --action replay -o json')
    .run(run);
}

async function run(
  context: Context,
  resource: string | undefined,
  { limit, ...query }: AuditQuery & { limit?: number },
): Promise<void> {
  const { io } = context;
  checkTimeRange(query);
  const listing: Listing<AuditEntry> = {
    columns: [
      { title: 'WHEN', text: ({ at }) => formatMoment(at) },
      { title: 'WHO', optional: true, text: ({ by }) => by, minWidth: 12 },
      { title: 'WHAT', text: (entry) => `${entry.action} ${entry.resource ?? ''}`.trim() },
      { title: 'WHY', text: ({ reason }) => reason ?? '', minWidth: 12 },
      {
        title: 'DETAILS',
        optional: true,
        text: describeChange,
        paint: ({ outcome }) => (outcome === 'done' ? undefined : io.style.red),
        minWidth: 12,
      },
    ],
    record: (entry) => ({ ...entry, at: isoTime(entry.at) }),
    empty: 'No changes are recorded that match.',
    leading: 'newest',
  };
  await printLongList(io, readAudit(await context.broker(), { ...query, resource }), listing, limit);
}
