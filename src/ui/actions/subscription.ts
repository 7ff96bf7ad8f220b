import { methodOf } from '../../core/broker/broker.js';
import { invalid } from '../../core/errors.js';
import { parseStart } from '../../core/reading/start.js';
import { pauseSubscription, resumeSubscription } from '../../core/subscriptions/change.js';
import { pauseWarning } from '../../core/subscriptions/pause.js';
import { planSeek, runSeek } from '../../core/subscriptions/seek.js';
import { visible } from '../../core/visible.js';
import { describeSeek } from '../../views/subscription.js';
import { formatCount, formatMoment } from '../../views/words.js';
import type { Desk } from '../desk.js';
import { choose } from '../dialogs/choice.js';
import { prompt } from '../dialogs/prompt.js';
import { working } from '../dialogs/working.js';
import type { Fact } from '../panes/facts.js';

export async function setPaused(desk: Desk, name: string, paused: boolean): Promise<void> {
  const { session } = desk;
  const { broker } = session;
  const [verb, done] = paused ? ['Pause', 'Paused'] : ['Resume', 'Resumed'];
  const command = desk.command('sub', verb.toLowerCase(), name);
  const warning = await pauseWarning(broker, name);
  if (warning !== undefined) {
    const title = `${verb} ${visible(name)} on ${desk.where}?`;
    const facts: Fact[] = [['Careful', visible(warning)]];
    if (!(await choose(desk, { title, facts, command, buttons: [[verb, true]], tone: 'yellow' }))) return;
  }
  await (paused ? pauseSubscription(broker, name) : resumeSubscription(broker, name));
  await session.status.now();
  desk.message.say(`${done} ${name}.`, 'green', command);
}

export async function seek(desk: Desk, name: string): Promise<void> {
  const { session } = desk;
  const { broker } = session;
  methodOf(broker, 'subscriptions', 'seek', 'seek subscriptions');
  const asked = await prompt(desk, {
    title: `Replay ${visible(name)} from: 15m, 2h, a date and time, a position, beginning or end`,
    kind: 'seek',
    read(text) {
      if (text.trim() === '') throw invalid('Say where it carries on from');
      return { text: text.trim(), to: parseStart(text.trim()) };
    },
    facts: ({ to }) => [['From', typeof to === 'object' && 'time' in to && formatMoment(to.time)]],
    words: (text) => ({ word: text, known: ['beginning', 'end'] }),
  });
  const plan = asked && (await working(desk, 'Counting events', () => planSeek(broker, name, asked.to)));
  if (!plan) return;
  const command = desk.command('sub', 'seek', name, '--to', asked.text);
  const agreed = await choose(desk, {
    title: `Move ${visible(name)} on ${desk.where}?`,
    facts: describeSeek(plan).map((line, at): Fact => [at === 0 ? 'Effect' : '', visible(line)]),
    command,
    buttons: [['Move', true]],
    tone: plan.skipped === 0 ? 'yellow' : 'red',
  });
  if (!agreed) return;
  await runSeek(broker, plan);
  session.refresh();
  desk.message.say(
    `Moved ${name}: ${formatCount(plan.replayed)} to replay, ${formatCount(plan.skipped)} skipped.`,
    'green',
    command,
  );
}
