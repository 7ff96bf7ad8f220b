import { type Broker, methodOf, partOf } from '../broker/broker.js';
import type { LetterResults } from '../broker/dead-letters.js';
import { type Change, operate } from '../operations/audit.js';
import { isoTime } from '../time/instants.js';
import { Pace } from '../time/pace.js';
import type { LetterBatch, LetterPlan } from './plan.js';

/** Letters a second on a broker whose consumers evt knows nothing about. */
const FOREIGN_REPLAY_RATE = 100;

const MOST_A_BATCH = 5000;
const MOST_REASONS = 20;

/** Kept up to date during a run. What is in none of the counts was not tried. */
export interface MoveTally {
  selected: number;
  moved: number;
  /** Still dead letters. */
  failed: number;
  /** Replayed or purged by someone else since they were selected. */
  stale: number;
  /** Why letters failed, and how many for each reason. */
  reasons: Record<string, number>;
}

export interface MoveOptions {
  reason?: string | undefined;
  onProgress?: ((tally: MoveTally) => void) | undefined;
}

export interface ReplayOptions extends MoveOptions {
  /** Another subscription than the one that failed. */
  to?: string | undefined;
  /** The operator accepts that other consumers receive them too. */
  allConsumers?: boolean | undefined;
  /** Letters a second. */
  rate?: number | undefined;
}

export function newTally({ count }: LetterPlan): MoveTally {
  return { selected: count, moved: 0, failed: 0, stale: 0, reasons: {} };
}

export function countMoves(tally: MoveTally, { refs }: LetterBatch, { stale, failed }: LetterResults): void {
  tally.moved += refs.length - stale.length - failed.length;
  tally.stale += stale.length;
  tally.failed += failed.length;
  for (const { reason } of failed) {
    const key =
      Object.hasOwn(tally.reasons, reason) || Object.keys(tally.reasons).length < MOST_REASONS
        ? reason
        : 'other reasons';
    tally.reasons[key] = (tally.reasons[key] ?? 0) + 1;
  }
}

/** `foreign` is from the review of the move, where there is one. */
export function replayRate(
  broker: Broker,
  rate: number | undefined,
  foreign = broker.traits.foreign,
): number | undefined {
  return rate ?? (foreign ? FOREIGN_REPLAY_RATE : undefined);
}

/** What the audit says of a move. Of an edit it says only that there was one, as the new values may be secret. */
export function changeOf(action: string, plan: LetterPlan, reason: string | undefined, more: object = {}): Change {
  const { name, since, ...selector } = plan.selector;
  const names = [...plan.bySubscription.keys()];
  return {
    action,
    resource: name ?? (names.length === 1 ? names[0] : undefined),
    reason,
    details: {
      subscriptions: names.length > 1 ? names : undefined,
      ...selector,
      since: since && isoTime(since),
      edited: plan.edited || undefined,
      ...more,
    },
  };
}

async function moveAll(
  plan: LetterPlan,
  move: (batch: LetterBatch) => Promise<LetterResults>,
  { rate, onProgress }: ReplayOptions,
  signal: AbortSignal,
): Promise<MoveTally> {
  const tally = newTally(plan);
  const pace = new Pace(rate);
  const take = plan.reader();
  for (let batch = take(pace.step(MOST_A_BATCH)); batch; batch = take(pace.step(MOST_A_BATCH))) {
    await pace.admit(batch.refs.length, signal);
    if (signal.aborted) break;
    countMoves(tally, batch, await move(batch));
    onProgress?.(tally);
  }
  return tally;
}

/** Sends each letter to the subscription that failed, and to no other. On abort it stops, and the rest stay dead. */
export function runReplay(
  broker: Broker,
  plan: LetterPlan,
  options: ReplayOptions,
  signal: AbortSignal,
): Promise<MoveTally> {
  const deadLetters = partOf(broker, 'deadLetters', 'replay dead letters');
  const { to, reason, allConsumers } = options;
  const rate = replayRate(broker, options.rate);
  return operate(broker, changeOf('dlq replay', plan, reason, { to, rate, allConsumers }), () =>
    moveAll(plan, (batch) => deadLetters.replay({ ...batch, to, allConsumers }), { ...options, rate }, signal),
  );
}

export function runPurge(
  broker: Broker,
  plan: LetterPlan,
  options: MoveOptions,
  signal: AbortSignal,
): Promise<MoveTally> {
  const remove = methodOf(broker, 'deadLetters', 'remove', 'purge dead letters');
  return operate(broker, changeOf('dlq purge', plan, options.reason), () =>
    moveAll(plan, ({ refs }) => remove(refs), options, signal),
  );
}
