import { type MoveTally, replayRate, runReplay } from '../../core/dead-letters/move.js';
import type { LetterBatch, LetterEditor } from '../../core/dead-letters/plan.js';
import { LetterPlan } from '../../core/dead-letters/plan.js';
import { reviewMove } from '../../core/dead-letters/review.js';
import type { LetterSelector } from '../../core/dead-letters/select.js';
import { checkVerifiable, runVerifiedReplay } from '../../core/dead-letters/verify.js';
import { EvtError } from '../../core/errors.js';
import { visible } from '../../core/visible.js';
import { describeMoves, describeStop, describeVerified, VERIFY_NOTE } from '../../views/moves.js';
import { counted, formatCount } from '../../views/words.js';
import type { Desk } from '../desk.js';
import { choose } from '../dialogs/choice.js';
import { ageOf } from '../frame/marks.js';
import type { Fact } from '../panes/facts.js';
import { type About, planFacts, reasonsOf, selectorWords, someOf, withPlan, withProgress } from './moving.js';

const RECENT_MS = 5 * 60_000;
const REFS_A_PAGE = 5000;

export interface Edit {
  editor: LetterEditor;
  facts: Fact[];
  /** The flags that make the same edit, as they are shown and as they are copied. */
  words: string[];
  exactWords: string[];
}

interface Outcome {
  summary: string;
  isGood: boolean;
  causes: string;
}

/** The oldest letter, and all the others. */
function split(plan: LetterPlan): [LetterPlan, LetterPlan] {
  const [one, rest] = [new LetterPlan({ ...plan.selector, limit: 1 }), new LetterPlan(plan.selector)];
  for (const name of plan.bySubscription.keys()) {
    const take = plan.reader(name);
    if (one.count === 0) one.add(name, take(1) as LetterBatch);
    for (let batch = take(REFS_A_PAGE); batch; batch = take(REFS_A_PAGE)) rest.add(name, batch);
  }
  return [one, rest];
}

/** Why nobody could tell how a replay ends, if so. */
async function obstacleTo(desk: Desk, plan: LetterPlan): Promise<string | undefined> {
  try {
    await checkVerifiable(desk.session.broker, plan);
    return undefined;
  } catch (error) {
    if (!(error instanceof EvtError) || error.kind === 'unreachable') throw error;
    const { reason, subscription } = error.facts ?? {};
    if (reason === 'paused') return `${subscription} is paused, so they wait until it is resumed.`;
    return reason ? `${subscription} has no worker running, so they wait for one.` : `${error.message}.`;
  }
}

async function send(desk: Desk, plan: LetterPlan, verify: boolean, rate: number | undefined): Promise<Outcome> {
  const { broker } = desk.session;
  const title = `Replaying ${counted(plan.count, 'dead letter')} on ${desk.where}`;
  if (!verify) {
    const tally = await withProgress(
      desk,
      title,
      ({ moved }: MoveTally) => `${formatCount(moved)} replayed`,
      (onProgress, signal) => runReplay(broker, plan, { rate, onProgress }, signal),
    );
    return {
      summary: `${describeMoves('Replayed', tally)}.`,
      isGood: tally.moved === tally.selected,
      causes: reasonsOf(tally),
    };
  }
  const verdict = await withProgress(desk, title, describeVerified, (onProgress, signal) =>
    runVerifiedReplay(broker, plan, { rate, onProgress }, signal),
  );
  const causes = someOf(
    verdict.causes.map(({ count, error }) => `${formatCount(count)}: ${error}`),
    '; ',
  );
  return {
    summary: `${verdict.stopped ? describeStop(verdict.stopped) : 'Replayed:'} ${describeVerified(verdict)}.`,
    isGood: verdict.succeeded === verdict.selected,
    causes: causes || reasonsOf(verdict),
  };
}

async function offer(desk: Desk, plan: LetterPlan, about: About, edit?: Edit, tried?: Outcome): Promise<void> {
  const { style, session } = desk;
  const obstacle = await obstacleTo(desk, plan);
  const verify = obstacle === undefined;
  const { notes, foreign } = await reviewMove(session.broker, plan, { verb: 'replay', verify });
  const rate = replayRate(session.broker, undefined, foreign);
  const commandWith = (words: string[] = []) =>
    desk.command('dlq', 'replay', ...selectorWords(plan.selector), ...words, ...(verify ? ['--verify'] : []));
  const [command, exactCommand] = [commandWith(edit?.words), commandWith(edit?.exactWords)];
  const { lastAt = 0 } = about;
  const isRecent = !tried && Date.now() - lastAt < RECENT_MS;
  const cautions = [
    obstacle,
    isRecent && `This error last happened ${ageOf(lastAt)} ago, so its cause may still be there.`,
    ...notes,
  ];
  const receiver = plan.bySubscription.size === 1 ? [...plan.bySubscription.keys()][0] : 'the subscription that failed';
  const pace =
    plan.count === 1 ? '' : `, oldest first${rate ? `, ${rate} a second` : ''}${verify ? `. ${VERIFY_NOTE}` : ''}`;
  const all: [string, 'all'] = [`Replay ${formatCount(plan.count)}`, 'all'];
  const choice = await choose<'one' | 'all'>(desk, {
    title: `Replay ${counted(plan.count, 'dead letter')} on ${desk.where}?`,
    facts: [
      ['Tried one', tried && style[tried.isGood ? 'green' : 'red'](`${visible(tried.summary)} ${tried.causes}`)],
      ...planFacts(plan, about),
      ...(edit?.facts ?? []),
      ['Goes to', visible(`${receiver} only${pace}`)],
      ['Careful', style.yellow(visible(cautions.filter(Boolean).join(' ')))],
    ],
    command,
    exactCommand,
    buttons: plan.count === 1 ? [all] : [['Try one', 'one'], all],
  });
  if (choice === 'one') {
    const [one, rest] = split(plan);
    try {
      const outcome = await send(desk, one, verify, rate);
      session.refresh();
      await offer(desk, rest, about, edit, outcome);
    } finally {
      rest.close();
    }
  } else if (choice === 'all') {
    const { summary, isGood, causes } = await send(desk, plan, verify, rate);
    session.refresh();
    if (isGood) return desk.message.say(`${summary} ${obstacle ?? ''}`.trim(), 'green', command, exactCommand);
    const facts: Fact[] = [
      ['Outcome', visible(summary)],
      ['Cause', style.red(causes)],
    ];
    await choose(desk, {
      title: 'Not all of them went through',
      facts,
      command,
      exactCommand,
      buttons: [],
      tone: 'red',
    });
  }
}

/** Verified wherever a worker is there to show how it ends. */
export function replay(desk: Desk, selector: LetterSelector, about: About, edit?: Edit): Promise<void> {
  return withPlan(desk, selector, (plan) => offer(desk, plan, about, edit), edit?.editor);
}
