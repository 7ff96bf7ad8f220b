// A verified replay sends each subscription's letters in growing batches:
//
//   send 1 -> wait for its outcome -> send 10 -> wait -> send 40 -> ... -> no letter left
//                      `-- over a fifth of a batch died again, or no outcome came --> stop
import { type Broker, methodOf, partOf } from '../broker/broker.js';
import type { DeadLetters, LetterRef, LetterState } from '../broker/dead-letters.js';
import { LEASE_GRACE_MS } from '../broker/delivery.js';
import type { SubscriptionInfo } from '../broker/subscriptions.js';
import { EvtError } from '../errors.js';
import { findSubscription } from '../subscriptions/find.js';
import { backoffMs, resolveSettings } from '../subscriptions/settings.js';
import { RateLimiter } from '../time/rate-limiter.js';
import { poll } from '../time/waiting.js';
import { groupLetters, type LetterGroup } from './groups.js';
import {
  changeOf,
  type MoveCounts,
  moveCounted,
  newCounts,
  type ReplayOptions,
  replayRate,
  runAuditedMove,
} from './move.js';
import type { LetterBatch, LetterPlan } from './plan.js';

/** The sizes of successive batches. The last size repeats until no letter is left. */
const BATCH_SIZES = [1, 10, 40, 160, 640, 2000];
export const TOLERATED_SHARE = 0.2;
const CHECK_RECEIVER_MS = 1000;

export interface Stop {
  why: 'failures' | 'timeout' | 'paused' | 'no-worker' | 'interrupted';
  subscription: string;
  /** How many letters of the last batch were tried. `died` is how many of them are still dead letters. */
  tried: number;
  died: number;
}

/** The counts of a verified replay. Each moved letter is in `succeeded`, `failedAgain` or `unknown`. */
export interface VerifyCounts extends MoveCounts {
  succeeded: number;
  failedAgain: number;
  /** Letters that were replayed and have no outcome yet. They are still delivered after the run has ended. */
  unknown: number;
  stopped?: Stop | undefined;
}

export const isVerified = (counts: MoveCounts): counts is VerifyCounts => 'succeeded' in counts;

export interface VerifyResult extends VerifyCounts {
  /** The commonest causes of failure since the run began, if a letter failed again. */
  causes: LetterGroup[];
}

export interface VerifyOptions extends Omit<ReplayOptions, 'onProgress'> {
  /** How long to wait for the next outcome. The default allows for all of a letter's attempts. */
  timeoutMs?: number | undefined;
  onProgress?: ((counts: VerifyCounts) => void) | undefined;
}

function absenceOf({ pause, workers }: SubscriptionInfo): 'paused' | 'no-worker' | undefined {
  return pause ? 'paused' : workers === 0 ? 'no-worker' : undefined;
}

/** Throws unless the broker can verify replays and each receiving subscription has a worker and is not paused. */
export async function checkVerifiable(broker: Broker, plan?: LetterPlan, to?: string): Promise<void> {
  if (!broker.verification) {
    throw new EvtError('unsupported', `Cannot verify a replay on ${broker.traits.name}, which records no outcome`, {
      hint: 'Replay one with --limit 1, see that it does not come back, then replay the rest.',
    });
  }
  for (const name of to === undefined ? (plan?.bySubscription.keys() ?? []) : [to]) {
    const absence = absenceOf(await findSubscription(broker, name));
    if (!absence) continue;
    const [state, remedy] = absence === 'paused' ? ['is paused', 'Resume it'] : ['has no worker running', 'Start one'];
    throw new EvtError('failed', `${name} ${state}, so a replay cannot be verified. Nothing was moved.`, {
      hint: `${remedy}, or leave out --verify to queue the letters anyway.`,
      facts: { reason: absence, subscription: name },
    });
  }
}

function defaultTimeoutMs({ definition }: SubscriptionInfo): number {
  const settings = resolveSettings(definition?.layers ?? {});
  let totalMs = settings.timeoutMs + LEASE_GRACE_MS;
  for (let failures = 1; failures < Math.min(settings.maxAttempts, 100); failures++)
    totalMs += backoffMs(settings, failures) + settings.timeoutMs;
  return totalMs;
}

class VerifiedReplay {
  private readonly deadLetters: DeadLetters;
  private readonly outcomes: (refs: LetterRef[]) => Promise<LetterState[]>;
  private open: LetterRef[] = [];
  private tried = 0;
  private died = 0;

  constructor(
    private readonly broker: Broker,
    private readonly receiver: string,
    private readonly counts: VerifyCounts,
    private readonly options: VerifyOptions,
    private readonly signal: AbortSignal,
  ) {
    this.deadLetters = partOf(broker, 'deadLetters', 'replay dead letters');
    this.outcomes = methodOf(broker, 'verification', 'outcomes', 'verify a replay');
  }

  async run(take: (most: number) => LetterBatch | undefined, limiter: RateLimiter): Promise<Stop | undefined> {
    const timeoutMs = this.options.timeoutMs ?? defaultTimeoutMs(await findSubscription(this.broker, this.receiver));
    for (let round = 0, more = true; more; round++) {
      const size = BATCH_SIZES[Math.min(round, BATCH_SIZES.length - 1)] as number;
      this.tried = 0;
      this.died = 0;
      // A letter that someone else already moved does not count as tried, so the batch is topped up.
      while (this.tried < size && this.died <= size * TOLERATED_SHARE) {
        const batch = take(limiter.step(size - this.tried));
        more = batch !== undefined;
        if (!batch) break;
        await limiter.admit(batch.refs.length, this.signal);
        if (this.signal.aborted) break;
        await this.send(batch);
      }
      const stopReason = await this.awaitOutcomes(timeoutMs);
      const why = this.died > this.tried * TOLERATED_SHARE ? 'failures' : stopReason;
      if (why) return { why, subscription: this.receiver, tried: this.tried, died: this.died };
    }
    return undefined;
  }

  private async send(batch: LetterBatch): Promise<void> {
    const { to, allConsumers } = this.options;
    const results = await moveCounted(this.broker, this.counts, batch, (all) =>
      this.deadLetters.replay({ ...all, to, allConsumers }),
    );
    const stayed = new Set([...results.stale, ...results.failed.map(({ ref }) => ref)]);
    this.open.push(...batch.refs.filter((ref) => !stayed.has(ref)));
    this.tried += batch.refs.length - results.stale.length;
    this.died += results.failed.length;
    await this.collect();
  }

  /** Counts the outcomes of the letters in flight, and returns whether any outcome was new. */
  private async collect(): Promise<boolean> {
    const { counts, open } = this;
    const states = open.length === 0 ? [] : await this.outcomes(open);
    this.open = open.filter((_, index) => states[index] === 'replaying');
    const died = states.filter((state) => state === 'dead').length;
    this.died += died;
    counts.failedAgain += died;
    counts.succeeded += open.length - this.open.length - died;
    counts.unknown = this.open.length;
    this.options.onProgress?.(counts);
    return this.open.length < open.length;
  }

  /** Waits until every replayed letter has an outcome. If the wait ends early, returns the reason. */
  private async awaitOutcomes(timeoutMs: number): Promise<Stop['why'] | undefined> {
    let lastOutcomeAt = performance.now();
    let checkedAt = lastOutcomeAt;
    const ending = await poll<Stop['why'] | 'settled'>(async () => {
      if (await this.collect()) lastOutcomeAt = performance.now();
      if (this.open.length === 0) return 'settled';
      if (performance.now() - lastOutcomeAt > timeoutMs) return 'timeout';
      if (performance.now() - Math.max(lastOutcomeAt, checkedAt) < CHECK_RECEIVER_MS) return undefined;
      checkedAt = performance.now();
      const info = await findSubscription(this.broker, this.receiver);
      // A paused subscription is not given up on yet if handlers are running, as they still produce outcomes.
      return info.pause && info.inFlight ? undefined : absenceOf(info);
    }, this.signal);
    return ending === 'settled' ? undefined : (ending ?? 'interrupted');
  }
}

/** Replays only while the handler keeps succeeding. Letters that are not tried stay dead and unchanged. */
export async function runVerifiedReplay(
  broker: Broker,
  plan: LetterPlan,
  options: VerifyOptions,
  signal: AbortSignal,
): Promise<VerifyResult> {
  const { to, reason, allConsumers } = options;
  await checkVerifiable(broker, plan, to);
  const rate = replayRate(broker, options.rate);
  const since = Date.now();
  const counts: VerifyCounts = { ...newCounts(plan), succeeded: 0, failedAgain: 0, unknown: 0 };
  const change = changeOf('dlq replay', plan, reason, { to, rate, allConsumers, verify: true });
  await runAuditedMove(broker, change, counts, async () => {
    const limiter = new RateLimiter(rate);
    for (const name of plan.bySubscription.keys()) {
      counts.stopped = await new VerifiedReplay(broker, to ?? name, counts, options, signal).run(
        plan.reader(name),
        limiter,
      );
      if (counts.stopped) break;
    }
  });
  if (counts.failedAgain === 0) return { ...counts, causes: [] };
  const { groups } = await groupLetters(broker, { name: to ?? plan.selector.name, since }, signal);
  const causes = groups.filter(({ subscription }) => to !== undefined || plan.bySubscription.has(subscription));
  return { ...counts, causes: causes.slice(0, 3) };
}
