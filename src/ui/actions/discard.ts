import { methodOf } from '../../core/broker/broker.js';
import type { MoveCounts } from '../../core/dead-letters/move.js';
import { preparePurge } from '../../core/dead-letters/prepare.js';
import type { LetterSelector } from '../../core/dead-letters/select.js';
import { escapeTerminal } from '../../core/escape-terminal.js';
import { counted, formatCount } from '../../views/format.js';
import { describeMoves } from '../../views/moves.js';
import type { Dashboard } from '../dashboard-state.js';
import { choose } from '../dialogs/choice.js';
import { type LetterSummary, planFacts, reasonsOf, selectorWords, withPlan, withProgress } from './move-letters.js';

export async function discard(dashboard: Dashboard, selector: LetterSelector, about: LetterSummary): Promise<void> {
  const { broker } = dashboard.session;
  const command = dashboard.command('dlq', 'purge', ...selectorWords(selector));
  methodOf(broker, 'deadLetters', 'remove', 'discard dead letters');
  await withPlan(dashboard, selector, async (plan) => {
    const { preview, run } = await preparePurge(broker, plan);
    const what = `${counted(plan.count, 'dead letter')} on ${dashboard.targetLabel}`;
    const agreed = await choose(dashboard, {
      title: `Discard ${what}?`,
      facts: [
        ...planFacts(dashboard, plan, about),
        ['Careful', dashboard.style.red(escapeTerminal(preview.notes.join(' ')))],
      ],
      command,
      buttons: [[`Discard ${formatCount(plan.count)}`, true]],
      tone: 'red',
    });
    if (!agreed) return;
    const describe = ({ moved }: MoveCounts) => `${formatCount(moved)} discarded`;
    const { counts, failure } = await withProgress(dashboard, plan, `Discarding ${what}`, describe, run);
    const summary = `${describeMoves('Discarded', counts)}. ${failure ?? reasonsOf(counts)}`.trim();
    dashboard.message.say(summary, counts.moved === counts.selected ? 'green' : 'yellow', command);
  });
}
