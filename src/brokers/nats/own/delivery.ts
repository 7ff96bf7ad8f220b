import { type Delivery, HEARTBEAT_MS, LEASE_GRACE_MS, type WorkerIdentity } from '../../../core/broker/delivery.js';
import { TEMPORARY_LIFE_MS } from '../../../core/broker/subscriptions.js';
import { resolveSettings } from '../../../core/subscriptions/settings.js';
import { Turnstile } from '../../../core/time/turnstile.js';
import { unlessAborted } from '../../../core/time/waiting.js';
import { Announcements, Bell } from './bells.js';
import { claim, subscriptionOfToken } from './claim.js';
import type { Store } from './layout.js';
import type { Draft, Ledgers } from './ledger.js';
import { type Commons, Lookout } from './lookout.js';
import { Pages } from './pages.js';
import { settle } from './settle.js';
import { firstUnfinished, returnLease, stateOf } from './sheet.js';

export const SILENT_MS = 5 * HEARTBEAT_MS;
/** A filtered read of a long backlog can take the server seconds. Many at once would leave it answering nobody. */
const LONG_READS_AT_ONCE = 4;

export function natsDelivery(store: Store, ledgers: Ledgers): Delivery {
  const lookouts = new Map<string, { lookout: Lookout; seenAt: number }>();
  const commons: Commons = {
    announcements: new Announcements(store.link),
    recent: new Pages(store.log),
    longReads: new Turnstile(LONG_READS_AT_ONCE),
  };
  const forget = (id: string) => {
    lookouts.get(id)?.lookout.close();
    lookouts.delete(id);
    if (lookouts.size === 0) commons.recent.close();
  };
  return {
    async claim(worker, limit, signal) {
      const ledger = ledgers(worker.subscription);
      // Behind `evt serve`, a worker may vanish without leaving.
      for (const [id, { seenAt }] of lookouts) if (performance.now() - seenAt > TEMPORARY_LIFE_MS) forget(id);
      const entry = {
        lookout: lookouts.get(worker.id)?.lookout ?? new Lookout(ledger, commons),
        seenAt: Number.POSITIVE_INFINITY,
      };
      lookouts.set(worker.id, entry);
      try {
        return await claim(ledger, entry.lookout, worker, limit, signal);
      } finally {
        entry.seenAt = performance.now();
        if (!lookouts.has(worker.id)) entry.lookout.close();
      }
    },
    settle: (token, outcomes, writes) => settle(ledgers(subscriptionOfToken(token)), token, outcomes, writes),
    renew: (worker, tokens) =>
      ledgers(worker.subscription).change((draft) => {
        const { sheet } = draft;
        if (sheet) sheet.cursors = lookouts.get(worker.id)?.lookout.caughtUp(sheet) ?? sheet.cursors;
        return renew(draft, worker, tokens);
      }),
    leave(worker) {
      forget(worker.id);
      return ledgers(worker.subscription).change((draft) => {
        const { sheet } = draft;
        if (!sheet) return;
        for (const [token, lease] of Object.entries(sheet.leases))
          if (lease.worker.id === worker.id) returnLease(sheet, token, false);
        delete sheet.workers[worker.id];
        draft.change = 'work';
      });
    },
    async *watch(name, signal) {
      const ledger = ledgers(name);
      const bell = new Bell(store.link, ledger.bells.definition);
      try {
        for (let revision: number | undefined = -1; ; ) {
          const { rings } = bell;
          const sheet = await unlessAborted(ledger.read(), signal);
          if (signal.aborted) return;
          if (sheet?.revision !== revision) yield sheet && stateOf(sheet);
          revision = sheet?.revision;
          await bell.after(rings, signal);
        }
      } finally {
        bell.stop();
      }
    },
  };
}

function renew(draft: Draft, worker: WorkerIdentity, tokens: string[]): Awaited<ReturnType<Delivery['renew']>> {
  const { sheet } = draft;
  if (!sheet) return { lost: tokens };
  const now = Date.now();
  draft.change = 'quiet';
  for (const [id, { seenAt }] of Object.entries(sheet.workers)) if (seenAt <= now - SILENT_MS) delete sheet.workers[id];
  sheet.workers[worker.id] = { ...worker, seenAt: now };
  const expiresAt = now + resolveSettings(sheet.definition.layers).timeoutMs + LEASE_GRACE_MS;
  const lost: string[] = [];
  for (const token of tokens) {
    const lease = sheet.leases[token];
    if (lease) lease.expiresAt = expiresAt;
    else lost.push(token);
  }
  if (!sheet.definition.temporary) return { lost };
  sheet.expiresAt = now + TEMPORARY_LIFE_MS;
  return { lost, position: String(Math.min(...sheet.cursors, firstUnfinished(sheet) - 1)) };
}
