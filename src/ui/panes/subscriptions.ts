import type { SubscriptionInfo } from '../../core/broker/subscriptions.js';
import { type Alert, alertsOf, type Status } from '../../core/operations/status.js';
import { visible } from '../../core/visible.js';
import { describeAlert, LEVEL_PAINTS } from '../../views/status.js';
import { formatDead, formatPending, settingFacts, subscriptionFacts } from '../../views/subscription.js';
import { formatCount, formatRate } from '../../views/words.js';
import { seek, setPaused } from '../actions/subscription.js';
import type { Desk } from '../desk.js';
import { ageOf, sparkline } from '../frame/marks.js';
import type { Session } from '../live/session.js';
import type { Sheet } from '../view.js';
import { type Fact, factLines } from './facts.js';
import { openLetters } from './letters.js';
import { List } from './list.js';

type Judged = Status['subscriptions'][number];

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

function subscriptionSheet(desk: Desk, current: () => SubscriptionInfo): Sheet {
  const { style } = desk;
  const { name } = current();
  return {
    key: `subscription ${name}`,
    title: `Subscription ${visible(name)}`,
    *lines(width) {
      const info = current();
      const alerts = alertsOf(info).filter(({ level }) => level !== 'ok');
      for (const alert of alerts) yield style[LEVEL_PAINTS[alert.level]](visible(describeAlert(alert)));
      if (alerts.length > 0) yield '';
      const facts = subscriptionFacts(info).map(([label, text]): Fact => [visible(label), visible(text)]);
      const settings = settingFacts(info).map(
        ({ name: setting, value, origin }): Fact => [
          setting,
          visible(value) + (origin === 'built-in' ? '' : style.yellow(`  (${origin})`)),
        ],
      );
      yield* factLines(facts, width, style);
      if (settings.length > 0) yield* ['', style.bold('Settings'), ...factLines(settings, width, style)];
    },
    actions() {
      const { pause, dead } = current();
      return {
        pause: !pause && (() => setPaused(desk, name, true)),
        resume: pause && (() => setPaused(desk, name, false)),
        seek: () => seek(desk, name),
        letters: dead !== 0 && (() => openLetters(desk, { name }, name)),
      };
    },
  };
}

export function subscriptionsPane(desk: Desk, { status, trends, broker }: Session): List<Judged> {
  const { style } = desk;
  const seriesOf = ({ info }: Judged) => trends.bySubscription.get(info.name);
  const paintOf = ({ info, level }: Judged) => style[info.pause ? 'yellow' : LEVEL_PAINTS[level]];
  const rateOf = (judged: Judged) => {
    const rate = seriesOf(judged)?.handled.slope();
    return rate === undefined ? '-' : formatRate(Math.max(0, Math.round(rate * 10) / 10));
  };
  return new List<Judged>(desk, {
    title: 'Subscriptions',
    note: () => (status.last?.subscriptions.length ? 'worst first' : undefined),
    items: () => status.value?.subscriptions,
    error: () => status.error,
    empty: () => [
      broker.subscriptions?.put
        ? `None yet: ${style.cyan(desk.command('sub', 'create', 'billing', 'Order.*'))}`
        : `There are none on ${visible(broker.target)}.`,
    ],
    keyOf: ({ info }) => info.name,
    columns: [
      { title: 'NAME', text: ({ info }) => info.name, paint: () => style.bold, least: 14 },
      { title: 'PATTERN', text: ({ info }) => info.patterns.join(' '), least: 7, grows: true, from: 48 },
      { title: 'PENDING', text: ({ info }) => formatPending(info), right: true },
      {
        title: 'TREND',
        text: (judged) => sparkline(seriesOf(judged)?.pending.values ?? [], 6, true),
        paint: (judged) => (judged.info.pending ? paintOf(judged) : style.dim),
        from: 56,
      },
      { title: 'OLDEST', text: ({ info }) => ageOf(info.oldestPendingAt), right: true, from: 38 },
      { title: 'HANDLED', text: rateOf, right: true, from: 92 },
      { title: 'DEAD', text: ({ info }) => formatDead(info), right: true, from: 66 },
      { title: 'WORKERS', text: ({ info }) => formatCount(info.workers), right: true, from: 82 },
      { title: 'STATE', text: ({ info }) => stateOf(info), paint: paintOf },
    ],
    sheet: (current) => subscriptionSheet(desk, () => current().info),
  });
}
