import { type MoveTally, tallyOf } from '../../core/dead-letters/move.js';
import { type LetterEditor, type LetterPlan, planLetters } from '../../core/dead-letters/plan.js';
import type { LeftOut, LetterSelector } from '../../core/dead-letters/select.js';
import { escapeTerminal } from '../../core/escape-terminal.js';
import { shortList } from '../../core/short-list.js';
import { counted, formatCount } from '../../views/format.js';
import { describeNone, notTriedOf } from '../../views/moves.js';
import type { Dashboard } from '../dashboard-state.js';
import { whileRunning } from '../dialogs/while-running.js';
import type { Fact } from '../panes/facts.js';
import { progressBar } from '../screen/indicators.js';
import { explain } from '../status-message.js';
import { confirmSideEffects } from './confirm-side-effects.js';

const MAX_NAMED = 4;

export interface LetterSummary {
  errors: string[];
  lastAt?: number;
}

export function selectorWords({ name, groups = [], ids = [], limit }: LetterSelector): string[] {
  return [
    ...(name === undefined ? [] : [name]),
    ...groups.flatMap((group) => ['--group', group]),
    ...ids.flatMap((id) => ['--id', id]),
    ...(limit === undefined ? [] : ['--limit', String(limit)]),
  ];
}

export function escapedShortList(texts: string[], separator = ', '): string {
  return escapeTerminal(
    shortList(
      texts.map((text) => text.slice(0, 160)),
      MAX_NAMED,
      separator,
    ),
  );
}

export const omissionsOf = ({ omissions }: LeftOut) => escapeTerminal(omissions.map(({ why }) => why).join(' '));

export function planFacts({ bySubscription, leftOut }: LetterPlan, { errors }: LetterSummary): Fact[] {
  return [
    ['Letters', escapedShortList([...bySubscription].map(([name, count]) => `${formatCount(count)} from ${name}`))],
    ['Cause', escapedShortList(errors, '; ')],
    ['Left out', leftOut.expired > 0 && counted(leftOut.expired, 'expired dead letter')],
    ['Not seen', omissionsOf(leftOut)],
  ];
}

/** Selects the letters once and passes them to `use`, so that a replay or purge affects only what was previewed. */
export async function withPlan(
  dashboard: Dashboard,
  selector: LetterSelector,
  use: (plan: LetterPlan) => Promise<void>,
  edit?: LetterEditor,
): Promise<void> {
  const { session } = dashboard;
  if (!(await confirmSideEffects(dashboard, 'list-letters', selector.name))) return;
  let plan: LetterPlan | undefined;
  try {
    const whole = await whileRunning(dashboard, 'Selecting dead letters', async (signal) => {
      plan = await planLetters(session.broker, selector, signal, edit);
      return plan;
    });
    if (whole?.count === 0)
      dashboard.message.say(
        `${describeNone(whole.leftOut, 'None of them is a dead letter any more.')} ${omissionsOf(whole.leftOut)}`.trim(),
        'yellow',
      );
    else if (whole) await use(whole);
  } finally {
    plan?.close();
    session.refresh();
  }
}

/** Runs a move under a progress bar. Returns the tally even if the operator stops the move or the broker fails. */
export async function withProgress<Tally extends MoveTally>(
  dashboard: Dashboard,
  title: string,
  describe: (tally: MoveTally) => string,
  run: (signal: AbortSignal, onProgress: (tally: MoveTally) => void) => Promise<Tally>,
): Promise<{ tally: Tally | MoveTally; failure?: string }> {
  let latest: MoveTally | undefined;
  const onProgress = (tally: MoveTally) => {
    latest = tally;
    dashboard.requestFrame();
  };
  const lines = (width: number) => [
    dashboard.style.cyan(progressBar(latest ? 1 - notTriedOf(latest) / latest.selected : 0, width)),
    latest ? describe(latest) : 'Starting…',
  ];
  try {
    const tally = await whileRunning(dashboard, title, (signal) => run(signal, onProgress), {
      lines,
      keepsPartial: true,
    });
    return { tally: tally as Tally };
  } catch (error) {
    const tally = tallyOf(error);
    if (!tally) throw error;
    return { tally, failure: explain(error) };
  }
}

export function reasonsOf({ reasons }: MoveTally): string {
  return escapedShortList(
    Object.entries(reasons).map(([reason, count]) => `${formatCount(count)}: ${reason}`),
    '; ',
  );
}
