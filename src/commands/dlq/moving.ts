// What replay and purge share: select, preview, ask, act and report.
import { sideEffectsOf } from '../../core/broker/broker.js';
import type { MoveTally } from '../../core/dead-letters/move.js';
import { type LetterEditor, type LetterPlan, planLetters } from '../../core/dead-letters/plan.js';
import { EvtError } from '../../core/errors.js';
import { counted, formatCount } from '../../views/words.js';
import type { Context } from '../frame/context.js';
import { remarkLeftOut, type SelectorFlags, selectorOf } from './selector-flags.js';

export interface MoveFlags extends SelectorFlags {
  dryRun?: boolean;
  reason?: string;
}

export interface Move {
  verb: 'replay' | 'purge';
  /** What the preview says below the counts. */
  notes: string[];
  edit?: LetterEditor | undefined;
  run(plan: LetterPlan): Promise<void>;
}

const WORDS = {
  replay: { ask: 'Replay', done: 'Replayed', key: 'replayed' },
  purge: { ask: 'Purge', done: 'Purged', key: 'purged' },
};
const MOST_LISTED = 20;

export async function moveLetters(
  context: Context,
  name: string | undefined,
  flags: MoveFlags,
  { verb, notes, edit, run }: Move,
): Promise<void> {
  const { io, signal } = context;
  const { ask, key } = WORDS[verb];
  const broker = await context.writableBroker(flags);
  await context.approve('list-letters', name);
  const plan = await planLetters(broker, selectorOf(name, flags), signal, edit);
  try {
    if (signal.aborted) throw new EvtError('failed', 'Interrupted. Nothing was changed.');
    remarkLeftOut(io, plan.leftOut);
    const nothingYet = { selected: plan.count, [key]: 0, failed: 0, dryRun: flags.dryRun };
    if (plan.count === 0) {
      if (flags.id && !flags.dryRun) context.exitCode = 1;
      return await io.result(nothingYet, 'No dead letters match.');
    }
    const shares = [...plan.bySubscription];
    const sideEffects = new Set<string | undefined>();
    for (const [subscription] of shares) sideEffects.add(await sideEffectsOf(broker, verb, subscription));
    const preview = [
      `${ask} ${counted(plan.count, 'dead letter')} on ${await context.where()}`,
      ...shares.slice(0, MOST_LISTED).map(([subscription, count]) => `${formatCount(count)} from ${subscription}`),
      shares.length > MOST_LISTED
        ? `and more, from ${counted(shares.length - MOST_LISTED, 'other subscription')}`
        : undefined,
      ...notes,
      ...sideEffects,
    ]
      .filter((line) => line !== undefined)
      .join('\n  ');
    if (flags.dryRun)
      return await io.result(
        { ...nothingYet, subscriptions: Object.fromEntries(shares) },
        `${preview}\nDry run: nothing was changed.`,
      );
    io.remark(preview);
    await context.confirm(`${ask} ${formatCount(plan.count)}?`);
    await run(plan);
  } finally {
    plan.close();
  }
}

export function showProgress({ io }: Context, verb: Move['verb']): (tally: MoveTally) => void {
  return ({ moved, selected }) =>
    io.progress(() => `${WORDS[verb].done} ${formatCount(moved)} of ${formatCount(selected)}`);
}

export async function printMoves(
  context: Context,
  verb: Move['verb'],
  { selected, moved, failed, stale, reasons }: MoveTally,
): Promise<void> {
  const { io } = context;
  const notTried = selected - moved - failed - stale;
  const parts = [
    `${WORDS[verb].done} ${moved === selected ? '' : `${formatCount(moved)} of `}${counted(selected, 'dead letter')}`,
    failed > 0 && `${formatCount(failed)} failed and stayed`,
    stale > 0 && `${formatCount(stale)} had been moved by someone else`,
    notTried > 0 && `${formatCount(notTried)} not tried; run it again to carry on`,
  ];
  for (const [reason, count] of Object.entries(reasons)) io.remark(`${formatCount(count)} failed: ${reason}`, 'red');
  await io.result(
    { selected, [WORDS[verb].key]: moved, failed, skipped: stale || undefined, notTried: notTried || undefined },
    parts.filter(Boolean).join('; '),
  );
  if (failed + notTried > 0) context.exitCode = 1;
}
