import { methodOf } from '../../core/broker/broker.js';
import { deleteSubscription } from '../../core/subscriptions/change.js';
import { findSubscription } from '../../core/subscriptions/find.js';
import { counted } from '../../views/format.js';
import { formatPending } from '../../views/subscription.js';
import type { Context } from '../runtime/context.js';
import { DRY_RUN_FLAG, REASON_FLAG, type Verb } from '../runtime/verb.js';

export function defineDelete(sub: Verb): void {
  sub
    .verb('delete <name>', 'delete a subscription; its dead letters are kept')
    .option(...DRY_RUN_FLAG)
    .option(...REASON_FLAG)
    .examples('evt sub delete billing', 'evt sub delete billing --yes')
    .run(run);
}

async function run(context: Context, name: string, flags: { dryRun?: boolean; reason?: string }): Promise<void> {
  const { io } = context;
  const broker = await context.writableBroker(flags);
  methodOf(broker, 'subscriptions', 'remove', 'delete subscriptions');
  const info = await findSubscription(broker, name);
  const { pending, dead, workers } = info;
  const preview = [
    `Delete ${name} on ${await context.targetLabel()}`,
    `  ${formatPending(info)} pending will never be delivered to it`,
    `  ${counted(workers, 'worker')} will stop, and ${counted(dead, 'dead letter')} will be kept`,
  ].join('\n');
  if (flags.dryRun) return io.result({ name, deleted: false, dryRun: true, pending, dead }, preview);
  io.printNote(preview);
  await context.confirm(`Delete ${name}?`);
  await deleteSubscription(broker, name, flags.reason);
  await io.result({ name, deleted: true, pending, dead }, `Deleted ${name}`);
}
