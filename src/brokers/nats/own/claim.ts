import { LEASE_GRACE_MS, type Lease, type WorkerIdentity } from '../../../core/broker/delivery.js';
import type { Limit } from '../../../core/broker/limit.js';
import { activePause } from '../../../core/broker/subscriptions.js';
import { hasExited } from '../../../core/delivery/process-identity.js';
import { newId } from '../../../core/events/prepare.js';
import { linesOf } from '../../../core/events/stored-event.js';
import { resolveSettings } from '../../../core/subscriptions/settings.js';
import type { ClaimCache } from './claim-cache.js';
import { digest } from './layout.js';
import { emptyOutbox } from './outbox.js';
import { LeaseSelection } from './select-lease.js';
import type { StateChange, StateStore } from './state-store.js';
import { itemOf, returnLease, trimmedOf } from './subscription-state.js';

/** Leases are on the sheet, which must fit in one message. */
const MOST_LEASED = 50_000;

/** A short stand-in for what a worker accepts, to note on the events that it declines. */
export function declineMark({ accepts }: WorkerIdentity): string {
  return digest(accepts, 6);
}

/** A token names its subscription, as a settle has nothing else to go by. */
export function subscriptionOfToken(token: string): string {
  return token.slice(token.indexOf(' ') + 1);
}

export async function claim(
  stateStore: StateStore,
  cache: ClaimCache,
  worker: WorkerIdentity,
  limit: Limit,
  signal: AbortSignal,
): Promise<Lease | undefined> {
  const { store } = stateStore;
  const { longReads } = cache.readers;
  const token = `${newId()} ${worker.subscription}`;
  let offered: Lease | undefined;
  let endLongRead: (() => void) | undefined;

  /** Gives a lease, or when to look again. It does not wait for a turn at a long read, as heartbeats wait for it. */
  async function tryTaking(
    draft: StateChange,
    heads: { log: number; letters: number },
    first: number,
  ): Promise<Lease | number | 'needs a turn'> {
    const { subState } = draft;
    if (!subState) return Number.POSITIVE_INFINITY;
    // The try before this one was stored, and only its answer was lost.
    if (offered && subState.leases[token]) return offered;
    cache.watchFor(subState);
    await emptyOutbox(store, draft);
    const now = Date.now();
    const pause = activePause(subState.pause, now);
    if (pause) return pause.until ?? Number.POSITIVE_INFINITY;
    let leased = 0;
    for (const [held, lease] of Object.entries(subState.leases)) {
      if (lease.expiresAt > now && !hasExited(lease.worker)) leased += lease.slots.length;
      else {
        returnLease(subState, held, true);
        draft.change = 'work';
      }
    }
    const settings = resolveSettings(subState.definition.layers);
    if (leased >= (settings.ordered ? 1 : MOST_LEASED)) return Number.POSITIVE_INFINITY;
    if (cache.isFarBehind(subState, heads.log)) {
      endLongRead ??= longReads.tryAcquire();
      if (!endLongRead) return 'needs a turn';
    }
    subState.trimmed = trimmedOf(subState, first);
    const leaseSelection = new LeaseSelection(
      { store, cache, settings, mark: declineMark(worker), limit, heads },
      draft,
      subState,
    );
    await leaseSelection.pick();
    const { slots, events, notes } = leaseSelection;
    if (leaseSelection.changes && draft.change === 'none') draft.change = 'quiet';
    if (slots.length === 0) return leaseSelection.wakeAt;
    subState.leases[token] = { worker, slots, expiresAt: Date.now() + settings.timeoutMs + LEASE_GRACE_MS };
    const positions = slots.map((slot) => String(itemOf(slot).position));
    offered = { token, revision: subState.revision, lines: linesOf(events), positions, notes };
    return offered;
  }

  async function look(): Promise<Awaited<ReturnType<typeof tryTaking>> | undefined> {
    try {
      if (signal.aborted) return undefined;
      const [{ state }, letters] = await Promise.all([store.log.info(), store.letters.head()]);
      if (signal.aborted) return undefined;
      return await stateStore.change((draft) => tryTaking(draft, { log: state.last_seq, letters }, state.first_seq));
    } finally {
      endLongRead?.();
      endLongRead = undefined;
    }
  }

  for (;;) {
    const { count: rings } = cache.wakeup;
    const taken = await look();
    if (taken === 'needs a turn') endLongRead = await longReads.acquire(signal);
    else if (typeof taken === 'number') await cache.wakeup.after(rings, signal, taken - Date.now());
    else return taken;
  }
}
