import { type Alert, LEVELS, readStatus, type Status } from '../core/operations/status.js';
import { findSubscription } from '../core/subscriptions/find.js';
import { visible } from '../core/visible.js';
import { describeAlert, LEVEL_PAINTS, nextStepOf } from '../views/status.js';
import { formatPending } from '../views/subscription.js';
import { counted, formatAge, formatCount, formatRate } from '../views/words.js';
import type { Context } from './frame/context.js';
import { tableLines } from './frame/table.js';
import type { Verb } from './frame/verb.js';
import { subscriptionRecord } from './sub/record.js';

type Row = Status['subscriptions'][number];

const MOST_SHOWN = 30;

export function define(program: Verb): void {
  program
    .verb('status [subscription]', 'show the broker, its rate, backlogs and alerts, worst first')
    .option('--check', 'exit 0, 1 or 2 for ok, warning or critical')
    .examples('evt status', 'evt status billing --check', 'evt status -o json | jq .alerts')
    .run(run);
}

/** Unknown if any part is. */
function totalOf({ subscriptions }: Status, count: 'pending' | 'dead'): number | null {
  const counts = subscriptions.map(({ info }) => info[count]);
  return counts.includes(null) ? null : (counts as number[]).reduce((sum, part) => sum + part, 0);
}

function alertRecord(alert: Alert): object {
  const { level, kind, subscription, count, threshold } = alert;
  return { level, kind, subscription: subscription.name, count, threshold, message: describeAlert(alert) };
}

function stateOf({ info, level }: Row): string {
  return info.pause ? (level === 'ok' ? 'paused' : `${level}, paused`) : level;
}

function* statusLines(context: Context, status: Status, where: string): Generator<string> {
  const { io } = context;
  const { style } = io;
  const { level, perSecond, subscriptions, alerts } = status;
  const pending = totalOf(status, 'pending');
  const isExact = pending === null || subscriptions.every(({ info }) => info.pendingExact);
  const paintOf = (of: Pick<Row, 'level'>) => style[LEVEL_PAINTS[of.level]];
  yield `${style.bold(paintOf(status)(level.toUpperCase()))}  ${visible(where)}`;
  yield [
    ...(perSecond === null ? [] : [`${formatRate(perSecond)} over the last minute`]),
    counted(subscriptions.length, 'subscription'),
    `${isExact ? '' : '≤'}${formatCount(pending)} pending`,
    `${formatCount(totalOf(status, 'dead'))} dead`,
  ].join(', ');
  if (subscriptions.length === 0) return;
  yield '';
  yield* tableLines<Row>(
    io,
    [
      { title: 'SUBSCRIPTION', text: ({ info }) => info.name },
      { title: 'STATE', text: stateOf, paint: paintOf },
      { title: 'PENDING', text: ({ info }) => formatPending(info), right: true },
      {
        title: 'OLDEST',
        text: ({ info: { oldestPendingAt: at } }) => (at === null ? '-' : formatAge(at)),
        right: true,
      },
      { title: 'DEAD', text: ({ info }) => formatCount(info.dead), right: true },
      { title: 'WORKERS', text: ({ info }) => formatCount(info.workers), right: true },
    ],
    subscriptions.slice(0, MOST_SHOWN),
  );
  if (subscriptions.length > MOST_SHOWN)
    yield style.dim(`and ${formatCount(subscriptions.length - MOST_SHOWN)} more: ${context.suggest('sub', 'list')}`);
  if (alerts[0] === undefined) return;
  yield '';
  for (const alert of alerts.slice(0, MOST_SHOWN))
    yield `${alert.level === 'ok' ? style.dim('note    ') : paintOf(alert)(alert.level.padEnd(8))}  ${visible(describeAlert(alert))}`;
  if (alerts.length > MOST_SHOWN) yield style.dim(`and ${counted(alerts.length - MOST_SHOWN, 'more alert')}`);
  if (level !== 'ok') yield `${style.dim('Next:   ')}  ${context.suggest(...nextStepOf(alerts[0]))}`;
}

async function run(context: Context, name: string | undefined, { check }: { check?: boolean }): Promise<void> {
  const { io } = context;
  const broker = await context.broker();
  const status = await readStatus(broker, name === undefined ? undefined : [await findSubscription(broker, name)]);
  if (check) context.exitCode = LEVELS.indexOf(status.level);
  if (!io.json) return io.writeLines(statusLines(context, status, await context.where()));
  await io.writeRecords([
    {
      status: status.level,
      broker: broker.traits.name,
      target: broker.target,
      context: context.target.context ?? null,
      readOnly: broker.readOnly === true,
      perSecond: status.perSecond,
      pending: totalOf(status, 'pending'),
      dead: totalOf(status, 'dead'),
      alerts: status.alerts.map(alertRecord),
      subscriptions: status.subscriptions.map(({ info, level }) => ({ ...subscriptionRecord(info), status: level })),
    },
  ]);
}
