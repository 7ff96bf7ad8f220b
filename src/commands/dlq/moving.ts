// What replay and purge share: select, preview, ask, act and report.
import type { MoveReview } from '../../core/broker/dead-letters.js';
import type { MoveTally } from '../../core/dead-letters/move.js';
import { type LetterEditor, type LetterPlan, planLetters } from '../../core/dead-letters/plan.js';
import { reviewMove } from '../../core/dead-letters/review.js';
import type { LetterSelector } from '../../core/dead-letters/select.js';
import { EvtError } from '../../core/errors.js';
import { visible } from '../../core/visible.js';
import { describeMoves, notTriedOf } from '../../views/moves.js';
import { counted, formatCount } from '../../views/words.js';
import type { Context } from '../frame/context.js';
import { remarkLeftOut, type SelectorFlags } from './selector-flags.js';

export interface MoveFlags extends SelectorFlags {
  dryRun?: boolean;
  reason?: string;
  to?: string;
  verify?: boolean;
  allConsumers?: boolean;
}

export interface Move {
  verb: 'replay' | 'purge';
  selector: LetterSelector;
  edit?: LetterEditor | undefined;
  /** Gives what the preview says below the counts, or throws to refuse. */
  explain(plan: LetterPlan, review: MoveReview): Promise<string[]>;
  run(plan: LetterPlan, review: MoveReview): Promise<void>;
}

const WORDS = {
  replay: { ask: 'Replay', done: 'Replayed', key: 'replayed' },
  purge: { ask: 'Purge', done: 'Purged', key: 'purged' },
};
const MOST_LISTED = 20;

function shareLines({ bySubscription }: LetterPlan): string[] {
  const lines = [...bySubscription].map(([subscription, count]) => `${formatCount(count)} from ${subscription}`);
  const more = lines.splice(MOST_LISTED).length;
  return more === 0 ? lines : [...lines, `and more, from ${counted(more, 'other subscription')}`];
}

export async function moveLetters(context: Context, flags: MoveFlags, move: Move): Promise<void> {
  const { io, signal } = context;
  const { verb, selector } = move;
  const { ask, key } = WORDS[verb];
  const broker = await context.broker();
  const plan = await planLetters(broker, selector, signal, move.edit);
  try {
    if (signal.aborted) throw new EvtError('failed', 'Interrupted. Nothing was changed.');
    remarkLeftOut(io, plan.leftOut);
    const nothingYet = { selected: plan.count, [key]: 0, failed: 0, dryRun: flags.dryRun };
    if (plan.count === 0) {
      if (flags.id && !flags.dryRun) context.exitCode = 1;
      return await io.result(nothingYet, 'No dead letters match.');
    }
    const review = await reviewMove(broker, plan, { ...flags, verb });
    const preview = [
      `${ask} ${counted(plan.count, 'dead letter')} on ${await context.where()}`,
      ...shareLines(plan),
      ...(await move.explain(plan, review)),
      ...review.notes,
    ]
      .map(visible)
      .join('\n  ');
    if (flags.dryRun) {
      if (io.json) io.remark(preview);
      const subscriptions = Object.fromEntries(plan.bySubscription);
      return await io.result({ ...nothingYet, subscriptions }, `${preview}\nDry run: nothing was changed.`);
    }
    io.remark(preview);
    await context.confirm(`${ask} ${formatCount(plan.count)}?`);
    await move.run(plan, review);
  } finally {
    plan.close();
  }
}

export function showProgress({ io }: Context, verb: Move['verb']): (tally: MoveTally) => void {
  return ({ moved, selected }) =>
    io.progress(() => `${WORDS[verb].done} ${formatCount(moved)} of ${formatCount(selected)}`);
}

export function remarkOnReasons({ io }: Context, { reasons }: MoveTally): void {
  for (const [reason, count] of Object.entries(reasons)) io.remark(`${formatCount(count)} failed: ${reason}`, 'red');
}

export async function printMoves(context: Context, verb: Move['verb'], tally: MoveTally): Promise<void> {
  const { selected, moved, failed, stale } = tally;
  const notTried = notTriedOf(tally);
  remarkOnReasons(context, tally);
  await context.io.result(
    { selected, [WORDS[verb].key]: moved, failed, skipped: stale || undefined, notTried: notTried || undefined },
    describeMoves(WORDS[verb].done, tally),
  );
  if (failed + notTried > 0) context.exitCode = 1;
}
