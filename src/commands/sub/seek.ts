import type { Start } from '../../core/broker/log.js';
import { invalid } from '../../core/errors.js';
import { parseStart } from '../../core/reading/start.js';
import { planSeek, refuseIncomplete, runSeek } from '../../core/subscriptions/seek.js';
import { formatCount } from '../../views/format.js';
import { describeSeek } from '../../views/subscription.js';
import type { Context } from '../runtime/context.js';
import { DRY_RUN_FLAG, REASON_FLAG, type Verb } from '../runtime/verb.js';

export function defineSeek(sub: Verb): void {
  sub
    .verb('seek <name>', 'replay history to a subscription, or skip its backlog')
    .flag('--to <beginning|end|position|time>', 'where to carry on; a position means the event after it', parseStart)
    .option('--allow-pruned', 'rebuild a projector even though events that it needs have been pruned')
    .option(...DRY_RUN_FLAG)
    .option(...REASON_FLAG)
    .examples(
      'evt sub seek billing --to 2h',
      'evt sub seek billing --to beginning --dry-run',
      'evt sub seek billing --to end --yes',
    )
    .run(run);
}

async function run(
  context: Context,
  name: string,
  flags: { to?: Start; allowPruned?: boolean; dryRun?: boolean; reason?: string },
): Promise<void> {
  const { io } = context;
  if (flags.to === undefined) throw invalid('Seek needs --to', 'Give beginning, end, a position or a time.');
  const broker = await context.writableBroker(flags);
  const plan = await planSeek(broker, name, flags.to);
  if (!flags.allowPruned) refuseIncomplete(plan.incomplete, '--allow-pruned');
  const { replayed, skipped, exact } = plan;
  const preview = [`Seek ${name} on ${await context.targetLabel()}`, ...describeSeek(plan)].join('\n  ');
  if (flags.dryRun) return io.result({ name, replayed, skipped, exact, dryRun: true }, preview);
  io.printNote(preview);
  await context.confirm(`Move ${name}?`);
  await runSeek(broker, plan, flags.reason);
  await io.result(
    { name, replayed, skipped, exact },
    `Moved ${name}: ${formatCount(replayed)} to replay, ${formatCount(skipped)} skipped`,
  );
}
