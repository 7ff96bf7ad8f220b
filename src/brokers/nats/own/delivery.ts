import { type Delivery, HEARTBEAT_MS, LEASE_GRACE_MS, type WorkerIdentity } from '../../../core/broker/delivery.js';
import { TEMPORARY_LIFE_MS } from '../../../core/broker/subscriptions.js';
import { resolveSettings } from '../../../core/subscriptions/settings.js';
import { Semaphore } from '../../../core/time/semaphore.js';
import { unlessAborted } from '../../../core/time/waiting.js';
import { claim, subscriptionOfToken } from './claim.js';
import { ClaimCache, type SharedReaders } from './claim-cache.js';
import type { Store } from './layout.js';
import { PageCache } from './page-cache.js';
import { settle } from './settle.js';
import type { StateDraft, StateStores } from './state-store.js';
import { firstUnfinished, returnLease, stateOf } from './subscription-state.js';
import { Announcements, WakeupSubject } from './wakeups.js';

export const WORKER_TIMEOUT_MS = 5 * HEARTBEAT_MS;
/** Limits concurrent filtered reads of long backlogs. Each can take seconds, and too many would stall the server. */
const LONG_READS_AT_ONCE = 4;

export function natsDelivery(store: Store, stateStores: StateStores): Delivery {
  const caches = new Map<string, { cache: ClaimCache; seenAt: number }>();
  const readers: SharedReaders = {
    announcements: new Announcements(store.client),
    recent: new PageCache(store),
    longReads: new Semaphore(LONG_READS_AT_ONCE),
  };
  const forget = (id: string) => {
    caches.get(id)?.cache.close();
    caches.delete(id);
    if (caches.size === 0) readers.recent.close();
  };
  return {
    async claim(worker, limit, signal) {
      const stateStore = stateStores(worker.subscription);
      // Idle caches expire, because a worker connected through `evt serve` may disconnect without calling `leave`.
      for (const [id, { seenAt }] of caches) if (performance.now() - seenAt > TEMPORARY_LIFE_MS) forget(id);
      const entry = {
        cache: caches.get(worker.id)?.cache ?? new ClaimCache(stateStore, readers),
        seenAt: Number.POSITIVE_INFINITY,
      };
      caches.set(worker.id, entry);
      try {
        return await claim(stateStore, entry.cache, worker, limit, signal);
      } finally {
        entry.seenAt = performance.now();
        if (!caches.has(worker.id)) entry.cache.close();
      }
    },
    settle: (token, outcomes, writes) => settle(stateStores(subscriptionOfToken(token)), token, outcomes, writes),
    renew: (worker, tokens) =>
      stateStores(worker.subscription).change((draft) => {
        const { subState } = draft;
        if (subState) subState.cursors = caches.get(worker.id)?.cache.advancedCursors(subState) ?? subState.cursors;
        return renew(draft, worker, tokens);
      }),
    leave(worker) {
      forget(worker.id);
      return stateStores(worker.subscription).change((draft) => {
        const { subState } = draft;
        if (!subState) return;
        for (const [token, lease] of Object.entries(subState.leases))
          if (lease.worker.id === worker.id) returnLease(subState, token, false);
        delete subState.workers[worker.id];
        draft.change = 'work';
      });
    },
    async *watch(name, signal) {
      const stateStore = stateStores(name);
      const wakeup = new WakeupSubject(store.client, stateStore.wakeupSubjects.definition);
      try {
        for (let revision: number | undefined = -1; ; ) {
          const { count: wakeupCount } = wakeup;
          const subState = await unlessAborted(stateStore.read(), signal);
          if (signal.aborted) return;
          if (subState?.revision !== revision) yield subState && stateOf(subState);
          revision = subState?.revision;
          await wakeup.after(wakeupCount, signal);
        }
      } finally {
        wakeup.stop();
      }
    },
  };
}

function renew(draft: StateDraft, worker: WorkerIdentity, tokens: string[]): Awaited<ReturnType<Delivery['renew']>> {
  const { subState } = draft;
  if (!subState) return { lost: tokens };
  const now = Date.now();
  draft.change = 'quiet';
  for (const [id, { seenAt }] of Object.entries(subState.workers))
    if (seenAt <= now - WORKER_TIMEOUT_MS) delete subState.workers[id];
  subState.workers[worker.id] = { ...worker, seenAt: now };
  const expiresAt = now + resolveSettings(subState.definition.layers).timeoutMs + LEASE_GRACE_MS;
  const lost: string[] = [];
  for (const token of tokens) {
    const lease = subState.leases[token];
    if (lease) lease.expiresAt = expiresAt;
    else lost.push(token);
  }
  if (!subState.definition.temporary) return { lost };
  subState.expiresAt = now + TEMPORARY_LIFE_MS;
  return { lost, position: String(Math.min(...subState.cursors, firstUnfinished(subState) - 1)) };
}
