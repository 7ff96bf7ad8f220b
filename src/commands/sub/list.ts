import type { SubscriptionInfo } from '../../core/broker/subscriptions.js';
import { listSubscriptions } from '../../core/subscriptions/find.js';
import { formatAge, formatCount } from '../../views/format.js';
import { formatDead, formatPending } from '../../views/subscription.js';
import type { Context } from '../runtime/context.js';
import { printList } from '../runtime/listing.js';
import type { Verb } from '../runtime/verb.js';
import { subscriptionRecord } from './record.js';

export function defineList(sub: Verb): void {
  sub
    .verb('list', 'list subscriptions with their backlog')
    .alias('ls')
    .examples('evt sub list', 'evt sub list -o json')
    .run(run);
}

async function run(context: Context): Promise<void> {
  const { style } = context.io;
  const broker = await context.broker();
  await printList<SubscriptionInfo>(context.io, await listSubscriptions(broker), {
    columns: [
      { title: 'NAME', text: ({ name }) => name, paint: () => style.bold },
      { title: 'PATTERNS', optional: true, text: ({ patterns }) => patterns.join(' '), minWidth: 12 },
      {
        title: 'STATE',
        text: ({ pause }) => (pause ? 'paused' : 'active'),
        paint: ({ pause }) => (pause ? style.yellow : style.green),
      },
      { title: 'PENDING', text: formatPending, right: true },
      {
        title: 'OLDEST',
        optional: true,
        text: ({ oldestPendingAt }) => (oldestPendingAt === null ? '-' : formatAge(oldestPendingAt)),
        right: true,
      },
      { title: 'IN FLIGHT', optional: true, text: ({ inFlight }) => formatCount(inFlight), right: true },
      {
        title: 'DEAD',
        text: formatDead,
        paint: ({ dead }) => (dead ? style.red : undefined),
        right: true,
      },
      {
        title: 'WORKERS',
        text: ({ workers }) => formatCount(workers),
        paint: ({ workers, pending }) => (workers === 0 && pending ? style.yellow : undefined),
        right: true,
      },
    ],
    record: subscriptionRecord,
    empty: broker.subscriptions?.put
      ? `No subscriptions yet. Create one: ${context.suggest('sub', 'create', 'billing', 'Order.*')}`
      : 'No subscriptions.',
  });
}
