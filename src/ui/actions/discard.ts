import { methodOf } from '../../core/broker/broker.js';
import { type MoveTally, runPurge } from '../../core/dead-letters/move.js';
import { reviewMove } from '../../core/dead-letters/review.js';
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
    const { notes } = await reviewMove(broker, plan, { verb: 'purge' });
    const what = `${counted(plan.count, 'dead letter')} on ${desk.where}`;
    const agreed = await choose(desk, {
      title: `Discard ${what}?`,
      facts: [
        ...planFacts(plan, about),
        ['Careful', desk.style.red(visible(['They can never be replayed afterwards.', ...notes].join(' ')))],
      ],
      command,
      buttons: [[`Discard ${formatCount(plan.count)}`, true]],
      tone: 'red',
    });
    if (!agreed) return;
    const tally = await withProgress(
      desk,
      `Discarding ${what}`,
      ({ moved }: MoveTally) => `${formatCount(moved)} discarded`,
      (onProgress, signal) => runPurge(broker, plan, { onProgress }, signal),
    );
    const summary = `${describeMoves('Discarded', tally)}. ${reasonsOf(tally)}`.trim();
    desk.message.say(summary, tally.moved === tally.selected ? 'green' : 'yellow', command);
  });
}
