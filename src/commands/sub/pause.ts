import { pauseSubscription, resumeSubscription } from '../../core/subscriptions/change.js';
import { findSubscription } from '../../core/subscriptions/find.js';
import { pauseWarning } from '../../core/subscriptions/pause.js';
import { parseDuration } from '../../core/time/durations.js';
import { formatMoment } from '../../views/format.js';
import { formatPending } from '../../views/subscription.js';
import type { Context } from '../runtime/context.js';
import { REASON_FLAG, type Verb } from '../runtime/verb.js';
import { subscriptionRecord } from './record.js';

export function definePause(sub: Verb): void {
  sub
    .verb('pause <name>', 'stop every worker of a subscription; events wait')
    .flag('--for <duration>', 'resume by itself after this long', parseDuration)
    .option(...REASON_FLAG)
    .examples('evt sub pause billing', `evt sub pause billing --for 10m --reason 'gateway is down'`)
    .run(pause);
  sub
    .verb('resume <name>', 'let a paused subscription carry on')
    .option(...REASON_FLAG)
    .examples('evt sub resume billing')
    .run(resume);
}

async function brokerFor(context: Context, action: string, name: string) {
  const broker = await context.writableBroker();
  const warning = await pauseWarning(broker, name);
  if (warning === undefined) return broker;
  context.io.printNote(warning, 'yellow');
  await context.confirm(`${action} ${name} on ${await context.targetLabel()}?`);
  return broker;
}

async function pause(context: Context, name: string, flags: { for?: number; reason?: string }): Promise<void> {
  const broker = await brokerFor(context, 'Pause', name);
  const { until } = await pauseSubscription(broker, name, { forMs: flags.for, reason: flags.reason });
  const ending =
    until === undefined ? `until: ${context.suggest('sub', 'resume', name)}` : `until ${formatMoment(until)}`;
  await context.io.result(
    subscriptionRecord(await findSubscription(broker, name)),
    `Paused ${name}. Events wait ${ending}`,
  );
}

async function resume(context: Context, name: string, { reason }: { reason?: string }): Promise<void> {
  const broker = await brokerFor(context, 'Resume', name);
  await resumeSubscription(broker, name, reason);
  const info = await findSubscription(broker, name);
  await context.io.result(subscriptionRecord(info), `Resumed ${name}, with ${formatPending(info)} pending`);
}
