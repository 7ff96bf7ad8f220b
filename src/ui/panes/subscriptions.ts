import type { SubscriptionInfo } from '../../core/broker/subscriptions.js';
import { escapeTerminal } from '../../core/escape-terminal.js';
import { type Alert, alertsOf, type Status } from '../../core/operations/status.js';
import { formatCount, formatRate } from '../../views/format.js';
import { describeAlert, LEVEL_PAINTS } from '../../views/status.js';
import { formatDead, formatPending, settingFacts, subscriptionFacts } from '../../views/subscription.js';
import { seek, setPaused } from '../actions/subscription.js';
import type { Dashboard } from '../dashboard-state.js';
import type { Session } from '../live/session.js';
import { ageOf, sparkline } from '../screen/indicators.js';
import type { Detail } from '../view.js';
import { type Fact, factLines } from './facts.js';
import { openLetters } from './letters.js';
import { List } from './list.js';

type SubscriptionStatus = Status['subscriptions'][number];

const STATES: Record<Alert['kind'], string> = {
  dropped: 'gap',
  'no-worker': 'no worker',
  dead: 'failing',
  pending: 'behind',
  uncounted: 'uncounted',
  expired: 'expired',
  paused: 'paused',
};

function stateOf(info: SubscriptionInfo): string {
  if (info.pause) return 'paused';
  const [worst] = alertsOf(info);
  return worst ? STATES[worst.kind] : info.pending === null ? 'unknown' : info.workers === 0 ? 'idle' : 'ok';
}

function subscriptionDetail(dashboard: Dashboard, current: () => SubscriptionInfo): Detail {
  const { style } = dashboard;
  const { name } = current();
  return {
    key: `subscription ${name}`,
    title: `Subscription ${escapeTerminal(name)}`,
    *lines(width) {
      const info = current();
      const alerts = alertsOf(info).filter(({ level }) => level !== 'ok');
      for (const alert of alerts) yield style[LEVEL_PAINTS[alert.level]](escapeTerminal(describeAlert(alert)));
      if (alerts.length > 0) yield '';
      const facts = subscriptionFacts(info).map(([label, text]): Fact => [escapeTerminal(label), escapeTerminal(text)]);
      const settings = settingFacts(info).map(
        ({ name: setting, value, origin }): Fact => [
          setting,
          escapeTerminal(value) + (origin === 'built-in' ? '' : style.yellow(`  (${origin})`)),
        ],
      );
      yield* factLines(facts, width, style);
      if (settings.length > 0) yield* ['', style.bold('Settings'), ...factLines(settings, width, style)];
    },
    actions() {
      const { pause, dead } = current();
      return {
        pause: !pause && (() => setPaused(dashboard, name, true)),
        resume: pause && (() => setPaused(dashboard, name, false)),
        seek: () => seek(dashboard, name),
        letters: dead !== 0 && (() => openLetters(dashboard, { name }, name)),
      };
    },
  };
}

export function subscriptionsPane(dashboard: Dashboard, { status, trends, broker }: Session): List<SubscriptionStatus> {
  const { style } = dashboard;
  const seriesOf = ({ info }: SubscriptionStatus) => trends.bySubscription.get(info.name);
  const paintOf = ({ info, level }: SubscriptionStatus) => style[info.pause ? 'yellow' : LEVEL_PAINTS[level]];
  const rateOf = (judged: SubscriptionStatus) => {
    const rate = seriesOf(judged)?.handled.slope();
    return rate === undefined ? '-' : formatRate(Math.max(0, Math.round(rate * 10) / 10));
  };
  return new List<SubscriptionStatus>(dashboard, {
    title: 'Subscriptions',
    note: () => (status.last?.subscriptions.length ? 'worst first' : undefined),
    items: () => status.value?.subscriptions,
    error: () => status.error,
    empty: () => [
      broker.subscriptions?.put
        ? `None yet: ${style.cyan(dashboard.command('sub', 'create', 'billing', 'Order.*'))}`
        : `There are none on ${escapeTerminal(broker.target)}.`,
    ],
    keyOf: ({ info }) => info.name,
    columns: [
      { title: 'NAME', text: ({ info }) => info.name, paint: () => style.bold, minWidth: 14 },
      { title: 'PATTERN', text: ({ info }) => info.patterns.join(' '), minWidth: 7, grows: true, minTableWidth: 48 },
      { title: 'PENDING', text: ({ info }) => formatPending(info), right: true },
      {
        title: 'TREND',
        text: (judged) => sparkline(seriesOf(judged)?.pending.values ?? [], 6, true),
        paint: (judged) => (judged.info.pending ? paintOf(judged) : style.dim),
        minTableWidth: 56,
      },
      { title: 'OLDEST', text: ({ info }) => ageOf(info.oldestPendingAt), right: true, minTableWidth: 38 },
      { title: 'HANDLED', text: rateOf, right: true, minTableWidth: 92 },
      { title: 'DEAD', text: ({ info }) => formatDead(info), right: true, minTableWidth: 66 },
      { title: 'WORKERS', text: ({ info }) => formatCount(info.workers), right: true, minTableWidth: 82 },
      { title: 'STATE', text: ({ info }) => stateOf(info), paint: paintOf },
    ],
    detail: (current) => subscriptionDetail(dashboard, () => current().info),
  });
}
