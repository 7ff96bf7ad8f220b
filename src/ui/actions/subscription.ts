import { methodOf } from '../../core/broker/broker.js';
import { invalid } from '../../core/errors.js';
import { escapeTerminal } from '../../core/escape-terminal.js';
import { parseStart } from '../../core/reading/start.js';
import { pauseSubscription, resumeSubscription } from '../../core/subscriptions/change.js';
import { pauseWarning } from '../../core/subscriptions/pause.js';
import { planSeek, runSeek } from '../../core/subscriptions/seek.js';
import { formatCount, formatMoment } from '../../views/format.js';
import { describeSeek } from '../../views/subscription.js';
import type { Dashboard } from '../dashboard-state.js';
import { choose } from '../dialogs/choice.js';
import { prompt } from '../dialogs/prompt.js';
import { whileRunning } from '../dialogs/while-running.js';
import type { Fact } from '../panes/facts.js';

export async function setPaused(dashboard: Dashboard, name: string, paused: boolean): Promise<void> {
  const { session } = dashboard;
  const { broker } = session;
  const [verb, done] = paused ? ['Pause', 'Paused'] : ['Resume', 'Resumed'];
  const command = dashboard.command('sub', verb.toLowerCase(), name);
  const warning = await pauseWarning(broker, name);
  if (warning !== undefined) {
    const title = `${verb} ${escapeTerminal(name)} on ${dashboard.targetLabel}?`;
    const facts: Fact[] = [['Careful', escapeTerminal(warning)]];
    if (!(await choose(dashboard, { title, facts, command, buttons: [[verb, true]], tone: 'yellow' }))) return;
  }
  await (paused ? pauseSubscription(broker, name) : resumeSubscription(broker, name));
  await session.status.refreshNow();
  dashboard.message.say(`${done} ${name}.`, 'green', command);
}

export async function seek(dashboard: Dashboard, name: string): Promise<void> {
  const { session } = dashboard;
  const { broker } = session;
  methodOf(broker, 'subscriptions', 'seek', 'seek subscriptions');
  const asked = await prompt(dashboard, {
    title: `Replay ${escapeTerminal(name)} from: 15m, 2h, a time, a position, beginning, or end to skip`,
    kind: 'seek',
    read(text) {
      if (text.trim() === '') throw invalid('Say where it carries on from');
      return { text: text.trim(), to: parseStart(text.trim()) };
    },
    facts: ({ to }) => [['From', typeof to === 'object' && 'time' in to && formatMoment(to.time)]],
    words: (text) => ({ word: text, known: ['beginning', 'end'] }),
  });
  const plan = asked && (await whileRunning(dashboard, 'Counting events', () => planSeek(broker, name, asked.to)));
  if (!plan) return;
  const command = dashboard.command(
    'sub',
    'seek',
    name,
    '--to',
    asked.text,
    ...(plan.incomplete ? ['--allow-pruned'] : []),
  );
  const agreed = await choose(dashboard, {
    title: `Move ${escapeTerminal(name)} on ${dashboard.targetLabel}?`,
    facts: describeSeek(plan).map((line, at): Fact => [at === 0 ? 'Effect' : '', escapeTerminal(line)]),
    command,
    buttons: [[plan.incomplete ? 'Rebuild without them' : 'Move', true]],
    tone: plan.skipped === 0 && !plan.incomplete ? 'yellow' : 'red',
  });
  if (!agreed) return;
  await runSeek(broker, plan);
  session.refresh();
  dashboard.message.say(
    `Moved ${name}: ${formatCount(plan.replayed)} to replay, ${formatCount(plan.skipped)} skipped.`,
    'green',
    command,
  );
}
