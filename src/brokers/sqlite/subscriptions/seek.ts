import type { Start } from '../../../core/broker/log.js';
import type { SeekPreview } from '../../../core/broker/subscriptions.js';
import { selectionOf } from '../../../core/filters/selection.js';
import { voidLeases } from '../delivery/leases.js';
import { resolveStart } from '../log/positions.js';
import type { Store } from '../storage/store.js';
import { leasedPositions, measure } from './backlog.js';
import { LEVELS, lanesOf, requireSubscription, untaken } from './subscription.js';

const REMEMBERED_SKIPS = 50;

export function previewSeek(store: Store, name: string, start: Start): SeekPreview {
  const placed = requireSubscription(store, name);
  const to = resolveStart(store, start);
  const skipped = measure(store, untaken(placed, to));
  const voided =
    store.value<number>(
      'SELECT count(*) FROM waiting WHERE subscription = ? AND letter = 0 AND position <= ?',
      name,
      to,
    ) + leasedPositions(store, name).filter((position) => position <= to).length;
  const history = lanesOf(placed.cursors).flatMap(({ cursor, levels }) =>
    placed.subscription.stretches(levels, { after: to, through: cursor }, []),
  );
  const replayed = measure(store, history);
  return {
    to: { after: String(to) },
    skipped: skipped.count + voided,
    replayed: replayed.count,
    exact: skipped.exact && replayed.exact,
  };
}

/** History is delivered by today's selection, while what is still pending keeps the selection it arrived under. */
export function seek(store: Store, name: string, start: Start, clear: string | undefined): void {
  const { subscription, cursors } = requireSubscription(store, name);
  const to = resolveStart(store, start);
  const behind = Math.min(...cursors);
  const pending = subscription.epochs.filter(({ through }) => through > behind);
  const today = { through: behind, selection: selectionOf(subscription.state.definition) };
  const epochs = to >= behind ? subscription.epochs : pending.length > 0 ? [today, ...pending] : [];
  const skipped = [...subscription.skipped, { after: behind, through: to }]
    .map(({ after, through }) => ({ after, through: Math.min(through, to) }))
    .filter(({ after, through }) => after < through);
  voidLeases(store, name);
  store.run(
    'UPDATE subscriptions SET cursors = ?, epochs = ?, skipped = ?, revision = ? WHERE name = ?',
    JSON.stringify(LEVELS.map(() => to)),
    JSON.stringify(epochs),
    JSON.stringify(skipped.slice(-REMEMBERED_SKIPS)),
    store.nextSerial(),
    name,
  );
  if (clear !== undefined) store.run('DELETE FROM records WHERE space = ?', clear);
}
