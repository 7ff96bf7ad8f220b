import { methodOf } from '../../core/broker/broker.js';
import type { MoveTally } from '../../core/dead-letters/move.js';
import { preparePurge } from '../../core/dead-letters/prepare.js';
import type { LetterSelector } from '../../core/dead-letters/select.js';
import { visible } from '../../core/visible.js';
import { describeMoves } from '../../views/moves.js';
import { counted, formatCount } from '../../views/words.js';
import type { Desk } from '../desk.js';
import { choose } from '../dialogs/choice.js';
import { type About, planFacts, reasonsOf, selectorWords, withPlan, withProgress } from './moving.js';

export async function discard(desk: Desk, selector: LetterSelector, about: About): Promise<void> {
  const { broker } = desk.session;
  const command = desk.command('dlq', 'purge', ...selectorWords(selector));
  methodOf(broker, 'deadLetters', 'remove', 'discard dead letters');
  await withPlan(desk, selector, async (plan) => {
    const { preview, run } = await preparePurge(broker, plan);
    const what = `${counted(plan.count, 'dead letter')} on ${desk.where}`;
    const agreed = await choose(desk, {
      title: `Discard ${what}?`,
      facts: [...planFacts(plan, about), ['Careful', desk.style.red(visible(preview.notes.join(' ')))]],
      command,
      buttons: [[`Discard ${formatCount(plan.count)}`, true]],
      tone: 'red',
    });
    if (!agreed) return;
    const describe = ({ moved }: MoveTally) => `${formatCount(moved)} discarded`;
    const { tally, failure } = await withProgress(desk, `Discarding ${what}`, describe, run);
    const summary = `${describeMoves('Discarded', tally)}. ${failure ?? reasonsOf(tally)}`.trim();
    desk.message.say(summary, tally.moved === tally.selected ? 'green' : 'yellow', command);
  });
}
