import { type Delivery, LEASE_GRACE_MS, type WorkerIdentity } from '../../../core/broker/delivery.js';
import { TEMPORARY_LIFE_MS } from '../../../core/broker/subscriptions.js';
import type { Store } from '../storage/store.js';
import { safePosition } from '../subscriptions/backlog.js';
import { loadSubscription } from '../subscriptions/subscription.js';
import { claim } from './claim.js';
import { leasesOf, returnLease } from './leases.js';
import { settle } from './settle.js';
import { markSeen } from './workers.js';

export function sqliteDelivery(store: Store): Delivery {
  return {
    claim: (worker, limit, signal) => claim(store, worker, limit, signal),
    settle: (token, outcomes, writes) => store.write(() => settle(store, token, outcomes, writes)),
    renew: (worker, tokens) => store.write(() => renew(store, worker, tokens), { quiet: true }),
    leave: (worker) =>
      store.write(() => {
        for (const lease of leasesOf(store, worker.subscription)) {
          if ((JSON.parse(lease.worker) as WorkerIdentity).id === worker.id) returnLease(store, lease, false);
        }
        store.run('DELETE FROM workers WHERE id = ?', worker.id);
      }),
    async *watch(name, signal) {
      for (let revision: number | undefined = -1; !signal.aborted; ) {
        const { rings } = store.doorbell;
        const state = await store.read(() => loadSubscription(store, name)?.subscription.state);
        if (state?.revision !== revision) yield state;
        revision = state?.revision;
        await store.doorbell.after(rings, signal);
      }
    },
  };
}

function renew(store: Store, worker: WorkerIdentity, tokens: string[]): Awaited<ReturnType<Delivery['renew']>> {
  const placed = loadSubscription(store, worker.subscription);
  if (!placed) return { lost: tokens };
  const { name, settings, state } = placed.subscription;
  const now = Date.now();
  markSeen(store, worker);
  const expiresAt = now + settings.timeoutMs + LEASE_GRACE_MS;
  const lost = tokens.filter(
    (token) => store.run('UPDATE leases SET expires_at = ? WHERE token = ?', expiresAt, token) === 0,
  );
  if (!state.definition.temporary) return { lost };
  store.run('UPDATE subscriptions SET expires_at = ? WHERE name = ?', now + TEMPORARY_LIFE_MS, name);
  return { lost, position: String(safePosition(store, placed)) };
}
