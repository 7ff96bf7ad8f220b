import { countsOfFailure, type MoveCounts } from '../../core/dead-letters/move.js';
import { type LetterEditor, type LetterPlan, planLetters } from '../../core/dead-letters/plan.js';
import type { LetterSelector } from '../../core/dead-letters/select.js';
import { EvtError } from '../../core/errors.js';
import { escapeTerminal } from '../../core/escape-terminal.js';
import { counted, formatCount } from '../../views/format.js';
import { inlineMessage } from '../../views/message.js';
import { describeMoves, describeNone, notTriedOf } from '../../views/moves.js';
import { styleOf } from '../../views/style.js';
import type { Context } from '../runtime/context.js';
import { noteLeftOut, type SelectorFlags } from './selector-flags.js';

export interface MoveFlags extends SelectorFlags {
  dryRun?: boolean;
  reason?: string;
}

export interface Move {
  verb: 'replay' | 'purge';
  selector: LetterSelector;
  edit?: LetterEditor | undefined;
  /** Returns extra preview lines and a `run` function that performs the move. Throws if the move is not allowed. */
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
    noteLeftOut(context, plan.leftOut);
    const unread = plan.leftOut.unread?.count;
    const nothingYet = { selected: plan.count, [key]: 0, failed: 0, unread, dryRun: flags.dryRun };
    if (plan.count === 0) {
      if (flags.id && !flags.dryRun) context.exitCode = 1;
      return await io.result(nothingYet, describeNone(plan.leftOut, 'No dead letters match.'));
    }
    const { lines, run } = await move.prepare(plan);
    const view = { ...context.view, style: styleOf(false) };
    const preview = [
      `${ask} ${counted(plan.count, 'dead letter')} on ${await context.targetLabel()}`,
      ...shareLines(plan),
      ...plan.samples.map(({ id, message }) => `${id}: ${inlineMessage(message, view)}`),
      ...(unread
        ? [
            `The filter could not read the body of ${counted(unread, 'dead letter')}, which no test of the data selects.`,
          ]
        : []),
      ...lines,
    ]
      .map(escapeTerminal)
      .join('\n  ');
    if (flags.dryRun) {
      if (io.json) io.printNote(preview);
      const subscriptions = Object.fromEntries(plan.bySubscription);
      return await io.result({ ...nothingYet, subscriptions }, `${preview}\nDry run: nothing was changed.`);
    }
    io.printNote(preview);
    await context.confirm(`${ask} ${formatCount(plan.count)}?`);
    await run().catch((error: unknown) => reportPartial(context, verb, error));
  } finally {
    plan.close();
  }
}

/** Prints how many letters were replayed or purged before the broker failed, then rethrows with those counts. */
async function reportPartial(context: Context, verb: Move['verb'], error: unknown): Promise<never> {
  const counts = countsOfFailure(error);
  if (!counts || !(error instanceof EvtError)) throw error;
  await printMoves(context, verb, counts);
  const facts = { ...error.facts, counts: undefined, ...moveRecord(verb, counts) };
  throw new EvtError(error.kind, error.message, { hint: error.hint, facts, cause: error });
}

export function showProgress({ io }: Context, verb: Move['verb']): (counts: MoveCounts) => void {
  return ({ moved, selected }) =>
    io.progress(() => `${WORDS[verb].done} ${formatCount(moved)} of ${formatCount(selected)}`);
}

export function noteReasons({ io }: Context, { reasons, failed, unconfirmed }: MoveCounts): void {
  const state = failed === 0 ? 'unknown' : unconfirmed === 0 ? 'failed' : 'failed or unknown';
  for (const [reason, count] of Object.entries(reasons))
    io.printNote(`${formatCount(count)} ${state}: ${reason}`, 'red');
}

function moveRecord(verb: Move['verb'], counts: MoveCounts): object {
  const { selected, moved, failed, stale, unconfirmed } = counts;
  return {
    selected,
    [WORDS[verb].key]: moved,
    failed,
    skipped: stale || undefined,
    unknown: unconfirmed || undefined,
    notTried: notTriedOf(counts) || undefined,
  };
}

export async function printMoves(context: Context, verb: Move['verb'], counts: MoveCounts): Promise<void> {
  noteReasons(context, counts);
  await context.io.result(moveRecord(verb, counts), describeMoves(WORDS[verb].done, counts));
  if (counts.moved + counts.stale < counts.selected) context.exitCode = 1;
}
