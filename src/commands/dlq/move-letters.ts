import { type MoveTally, tallyOf } from '../../core/dead-letters/move.js';
import { type LetterEditor, type LetterPlan, planLetters } from '../../core/dead-letters/plan.js';
import type { LetterSelector } from '../../core/dead-letters/select.js';
import { EvtError } from '../../core/errors.js';
import { escapeTerminal } from '../../core/escape-terminal.js';
import { counted, formatCount } from '../../views/format.js';
import { describeMoves, describeNone, notTriedOf } from '../../views/moves.js';
import type { Context } from '../runtime/context.js';
import { remarkLeftOut, type SelectorFlags } from './selector-flags.js';

export interface MoveFlags extends SelectorFlags {
  dryRun?: boolean;
  reason?: string;
}

export interface Move {
  verb: 'replay' | 'purge';
  selector: LetterSelector;
  edit?: LetterEditor | undefined;
  /** Returns extra lines for the preview, and `run`, which performs the replay or purge. Throws to refuse it. */
  prepare(plan: LetterPlan): Promise<{ lines: string[]; run(): Promise<void> }>;
}

const WORDS = {
  replay: { ask: 'Replay', done: 'Replayed', key: 'replayed' },
  purge: { ask: 'Purge', done: 'Purged', key: 'purged' },
};
const MAX_LISTED = 20;

function shareLines({ bySubscription }: LetterPlan): string[] {
  const lines = [...bySubscription].map(([subscription, count]) => `${formatCount(count)} from ${subscription}`);
  const more = lines.splice(MAX_LISTED).length;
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
    remarkLeftOut(context, plan.leftOut);
    const nothingYet = { selected: plan.count, [key]: 0, failed: 0, dryRun: flags.dryRun };
    if (plan.count === 0) {
      if (flags.id && !flags.dryRun) context.exitCode = 1;
      return await io.result(nothingYet, describeNone(plan.leftOut, 'No dead letters match.'));
    }
    const { lines, run } = await move.prepare(plan);
    const preview = [
      `${ask} ${counted(plan.count, 'dead letter')} on ${await context.targetLabel()}`,
      ...shareLines(plan),
      ...lines,
    ]
      .map(escapeTerminal)
      .join('\n  ');
    if (flags.dryRun) {
      if (io.json) io.remark(preview);
      const subscriptions = Object.fromEntries(plan.bySubscription);
      return await io.result({ ...nothingYet, subscriptions }, `${preview}\nDry run: nothing was changed.`);
    }
    io.remark(preview);
    await context.confirm(`${ask} ${formatCount(plan.count)}?`);
    await run().catch((error: unknown) => reportPartial(context, verb, error));
  } finally {
    plan.close();
  }
}

/** Prints how many letters were replayed or purged before the broker failed, then rethrows with those counts. */
async function reportPartial(context: Context, verb: Move['verb'], error: unknown): Promise<never> {
  const tally = tallyOf(error);
  if (!tally || !(error instanceof EvtError)) throw error;
  await printMoves(context, verb, tally);
  const facts = { ...error.facts, tally: undefined, ...moveRecord(verb, tally) };
  throw new EvtError(error.kind, error.message, { hint: error.hint, facts, cause: error });
}

export function showProgress({ io }: Context, verb: Move['verb']): (tally: MoveTally) => void {
  return ({ moved, selected }) =>
    io.progress(() => `${WORDS[verb].done} ${formatCount(moved)} of ${formatCount(selected)}`);
}

export function remarkOnReasons({ io }: Context, { reasons, failed, unconfirmed }: MoveTally): void {
  const state = failed === 0 ? 'unknown' : unconfirmed === 0 ? 'failed' : 'failed or unknown';
  for (const [reason, count] of Object.entries(reasons)) io.remark(`${formatCount(count)} ${state}: ${reason}`, 'red');
}

function moveRecord(verb: Move['verb'], tally: MoveTally): object {
  const { selected, moved, failed, stale, unconfirmed } = tally;
  return {
    selected,
    [WORDS[verb].key]: moved,
    failed,
    skipped: stale || undefined,
    unknown: unconfirmed || undefined,
    notTried: notTriedOf(tally) || undefined,
  };
}

export async function printMoves(context: Context, verb: Move['verb'], tally: MoveTally): Promise<void> {
  remarkOnReasons(context, tally);
  await context.io.result(moveRecord(verb, tally), describeMoves(WORDS[verb].done, tally));
  if (tally.moved + tally.stale < tally.selected) context.exitCode = 1;
}
