import { replayRate, runReplay } from '../../core/dead-letters/move.js';
import { findSubscription, listSubscriptions } from '../../core/subscriptions/find.js';
import type { Context } from '../frame/context.js';
import { DRY_RUN_FLAG, parseRate, REASON_FLAG, type Verb } from '../frame/verb.js';
import { type MoveFlags, moveLetters, printMoves, showProgress } from './moving.js';
import { withSelectorFlags } from './selector-flags.js';

interface ReplayFlags extends MoveFlags {
  to?: string;
  rate?: number;
}

export function defineReplay(dlq: Verb): void {
  withSelectorFlags(
    dlq.verb('replay [subscription]', 'deliver dead letters again, to the subscription that failed and no other'),
  )
    .option('--to <subscription>', 'deliver them to this subscription instead')
    .flag('--rate <n>', "letters a second (default: no limit, or 100 on another system's broker)", parseRate)
    .option(...DRY_RUN_FLAG)
    .option(...REASON_FLAG)
    .examples(
      'evt dlq replay billing',
      'evt dlq replay billing --error timeout --dry-run',
      'evt dlq replay --id dl-17 --yes',
    )
    .run(run);
}

async function run(context: Context, name: string | undefined, flags: ReplayFlags): Promise<void> {
  const { to, reason } = flags;
  const broker = await context.writableBroker(flags);
  if (to !== undefined) await findSubscription(broker, to);
  const rate = replayRate(broker, flags.rate);
  await moveLetters(context, name, flags, {
    verb: 'replay',
    notes: [
      `They go to ${to ?? 'the subscription that failed'} only, oldest first${rate === undefined ? '' : `, at ${rate} a second`}.`,
    ],
    async run(plan) {
      const tally = await runReplay(
        broker,
        plan,
        { to, rate, reason, onProgress: showProgress(context, 'replay') },
        context.signal,
      );
      await printMoves(context, 'replay', tally);
      if (tally.moved > 0) await remarkOnReceivers(context, to === undefined ? [...plan.bySubscription.keys()] : [to]);
    },
  });
}

/** A replay that nobody is there to handle looks like success, so it is pointed out. */
async function remarkOnReceivers(context: Context, names: string[]): Promise<void> {
  const broker = await context.broker();
  for (const { name, pause, workers } of broker.subscriptions ? await listSubscriptions(broker) : []) {
    if (!names.includes(name)) continue;
    if (pause)
      context.io.remark(`${name} is paused, so they wait until: ${context.suggest('sub', 'resume', name)}`, 'yellow');
    else if (workers === 0) context.io.remark(`${name} has no worker running, so they wait for one.`, 'yellow');
  }
}
