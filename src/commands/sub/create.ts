import type { Start } from '../../core/broker/log.js';
import { parseStart } from '../../core/reading/start.js';
import { createSubscription } from '../../core/subscriptions/change.js';
import { findSubscription } from '../../core/subscriptions/find.js';
import { formatPending } from '../../views/subscription.js';
import type { Context } from '../runtime/context.js';
import { hintAtPatterns, hintAtStreams } from '../runtime/pattern-hints.js';
import { WHERE_FLAG } from '../runtime/selection-flags.js';
import { REASON_FLAG, type Verb } from '../runtime/verb.js';
import { subscriptionRecord } from './record.js';
import { settingsOf, withSettingFlags } from './setting-flags.js';

interface CreateFlags {
  where?: string;
  source?: string;
  stream?: string;
  category?: string;
  from?: Start;
  reason?: string;
}

export function defineCreate(sub: Verb): void {
  const create = sub
    .verb('create <name> <pattern...>', 'create a durable subscription')
    .flag(...WHERE_FLAG)
    .option('--source <source>', 'only events from this sender')
    .option('--stream <name>', 'only this event-sourced stream')
    .option('--category <name>', 'only streams of this category')
    .flag('--from <beginning|end|position|time>', 'where it begins (default: end)', parseStart);
  withSettingFlags(create)
    .option(...REASON_FLAG)
    .examples(
      `evt sub create billing 'Order.*'`,
      `evt sub create big 'Order.created' --where 'data.total > 900' --from beginning --max-attempts 5`,
    )
    .run(run);
}

async function run(context: Context, name: string, patterns: string[], flags: CreateFlags): Promise<void> {
  const { where, source, stream, category, from, reason } = flags;
  const layers = { operator: settingsOf(flags) };
  const broker = await context.writableBroker();
  const { created, notes } = await createSubscription(
    broker,
    { name, patterns, where, source, stream, category, from, layers },
    reason,
  );
  const info = await findSubscription(broker, name);
  const sentence = `${created ? `Created ${name}` : `${name} already exists`} for ${info.patterns.join(' ')}, with ${formatPending(info)} pending`;
  await context.io.result({ ...subscriptionRecord(info), created }, sentence);
  for (const note of notes) context.io.printNote(note, 'yellow');
  await hintAtPatterns(broker, info.patterns, context.io);
  await hintAtStreams(broker, info.definition ?? info, context.io);
}
