import { findSubscription } from '../../core/subscriptions/find.js';
import { settingFacts, subscriptionFacts } from '../../views/subscription.js';
import type { Column } from '../../views/table.js';
import type { Context } from '../runtime/context.js';
import { factLines, tableLines } from '../runtime/table.js';
import type { Verb } from '../runtime/verb.js';
import { subscriptionRecord } from './record.js';

export function defineShow(sub: Verb): void {
  sub
    .verb('show <name>', 'show a subscription, its workers, and where each setting comes from')
    .examples('evt sub show billing')
    .run(run);
}

async function run(context: Context, name: string): Promise<void> {
  const { io } = context;
  const info = await findSubscription(await context.broker(), name);
  if (io.json) return io.writeRecords([subscriptionRecord(info)]);
  const settings = settingFacts(info);
  const columns: Column<(typeof settings)[number]>[] = [
    { title: 'SETTING', text: (setting) => setting.name },
    { title: 'VALUE', text: ({ value }) => value },
    {
      title: 'FROM',
      text: ({ origin }) => origin,
      paint: ({ origin }) => (origin === 'built-in' ? io.style.dim : io.style.cyan),
    },
  ];
  await io.writeLines([
    ...factLines(io, subscriptionFacts(info)),
    ...(settings.length === 0 ? [] : ['', ...tableLines(io, columns, settings)]),
  ]);
}
