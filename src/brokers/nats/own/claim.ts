import type { Limit } from '../../../core/broker/broker.js';
import { LEASE_GRACE_MS, type Lease, type WorkerIdentity } from '../../../core/broker/delivery.js';
import { activePause } from '../../../core/broker/subscriptions.js';
import { hasExited } from '../../../core/delivery/process-identity.js';
import { newId } from '../../../core/events/prepare.js';
import { linesOf } from '../../../core/events/stored-event.js';
import { resolveSettings } from '../../../core/subscriptions/settings.js';
import { digest } from './layout.js';
import type { Draft, Ledger } from './ledger.js';
import type { Lookout } from './lookout.js';
import { emptyOutbox } from './outbox.js';
import { Picking } from './picking.js';
import { itemOf, returnLease, trimmedOf } from './sheet.js';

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
  ledger: Ledger,
  lookout: Lookout,
  worker: WorkerIdentity,
  limit: Limit,
  signal: AbortSignal,
): Promise<Lease | undefined> {
  const { store } = ledger;
  const { longReads } = lookout.commons;
  const token = `${newId()} ${worker.subscription}`;
  let offered: Lease | undefined;
  let endLongRead: (() => void) | undefined;

  /** Gives a lease, or when to look again. It does not wait for a turn at a long read, as heartbeats wait for it. */
  async function tryTaking(
    draft: Draft,
    heads: { log: number; letters: number },
    first: number,
  ): Promise<Lease | number | 'needs a turn'> {
    const { sheet } = draft;
    if (!sheet) return Number.POSITIVE_INFINITY;
    // The try before this one was stored, and only its answer was lost.
    if (offered && sheet.leases[token]) return offered;
    lookout.watchFor(sheet);
    await emptyOutbox(store, draft);
    const now = Date.now();
    const pause = activePause(sheet.pause, now);
    if (pause) return pause.until ?? Number.POSITIVE_INFINITY;
    let leased = 0;
    for (const [held, lease] of Object.entries(sheet.leases)) {
      if (lease.expiresAt > now && !hasExited(lease.worker)) leased += lease.slots.length;
      else {
        returnLease(sheet, held, true);
        draft.change = 'work';
      }
    }
    const settings = resolveSettings(sheet.definition.layers);
    if (leased >= (settings.ordered ? 1 : MOST_LEASED)) return Number.POSITIVE_INFINITY;
    if (lookout.isFarBehind(sheet, heads.log)) {
      endLongRead ??= longReads.tryTake();
      if (!endLongRead) return 'needs a turn';
    }
    sheet.trimmed = trimmedOf(sheet, first);
    const picking = new Picking({ store, lookout, settings, mark: declineMark(worker), limit, heads }, draft, sheet);
    await picking.pick();
    const { slots, events, notes } = picking;
    if (picking.changes && draft.change === 'none') draft.change = 'quiet';
    if (slots.length === 0) return picking.wakeAt;
    sheet.leases[token] = { worker, slots, expiresAt: Date.now() + settings.timeoutMs + LEASE_GRACE_MS };
    const positions = slots.map((slot) => String(itemOf(slot).position));
    offered = { token, revision: sheet.revision, lines: linesOf(events), positions, notes };
    return offered;
  }

  async function look(): Promise<Awaited<ReturnType<typeof tryTaking>> | undefined> {
    try {
      if (signal.aborted) return undefined;
      const [{ state }, letters] = await Promise.all([store.log.info(), store.letters.head()]);
      if (signal.aborted) return undefined;
      return await ledger.change((draft) => tryTaking(draft, { log: state.last_seq, letters }, state.first_seq));
    } finally {
      endLongRead?.();
      endLongRead = undefined;
    }
  }

  for (;;) {
    const { rings } = lookout.bell;
    const taken = await look();
    if (taken === 'needs a turn') endLongRead = await longReads.take(signal);
    else if (typeof taken === 'number') await lookout.bell.after(rings, signal, taken - Date.now());
    else return taken;
  }
}
