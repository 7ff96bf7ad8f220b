import { Wakeup } from '../../../core/time/waiting.js';
import { allKinds, type Kind } from '../log/scope.js';
import type { Store } from '../storage/store.js';

/** A cursor that has only unwanted events before it is stored again once it can move this far. */
export const CURSOR_STORE_DISTANCE = 10_000;

/** The store as someone last saw it. `serial` changes with each subscription's revision, and with each replay. */
export interface StoreSnapshot {
  head: number;
  serial: number;
}

export function snapshotOf(store: Store): StoreSnapshot {
  return store.row('SELECT head, serial FROM log') as StoreSnapshot;
}

export interface WakeCondition extends StoreSnapshot {
  /** Without it, no event is wanted. */
  wants?: ((kind: Kind) => boolean) | undefined;
  /** For a worker that holds a lease: it is woken after this long, or when this process hands events back. */
  holdsForMs?: number | undefined;
}

interface IdleWorker extends WakeCondition {
  /** No event up to here is one that it wants. */
  checked: number;
  wake(): void;
}

/** Looks at each change of the store once, for all the idle workers of a process, and wakes only those that it concerns. */
export class IdleWorkers {
  private readonly waiting = new Set<IdleWorker>();
  private watching: AbortController | undefined;

  constructor(private readonly store: Store) {}

  /** Resolves once the serial has changed, or a wanted event has arrived. */
  async wait(interest: WakeCondition, signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    const wakeup = new Wakeup();
    const idleWorker = { ...interest, checked: interest.head, wake: () => wakeup.wake() };
    const woken = wakeup.wait(signal, interest.holdsForMs);
    this.waiting.add(idleWorker);
    if (!this.watching) void this.watch();
    await woken;
    this.waiting.delete(idleWorker);
    if (this.waiting.size > 0) return;
    this.watching?.abort();
    this.watching = undefined;
  }

  noteHandedBack(): void {
    for (const { holdsForMs, wake } of this.waiting) if (holdsForMs !== undefined) wake();
  }

  private async watch(): Promise<void> {
    this.watching = new AbortController();
    const { signal } = this.watching;
    const { store } = this;
    while (!signal.aborted) {
      const { count: rings } = store.changeSignal;
      // Whoever is woken by a failure meets it too, and reports it.
      const concerned = await store.read(() => this.concerned()).catch(() => [...this.waiting]);
      for (const { wake } of concerned) wake();
      if (!signal.aborted) await store.changeSignal.after(rings, signal);
    }
  }

  private concerned(): IdleWorker[] {
    const { store } = this;
    const { head, serial } = snapshotOf(store);
    const isDue = (idleWorker: IdleWorker) =>
      idleWorker.serial !== serial ||
      (idleWorker.wants !== undefined && head - idleWorker.head >= CURSOR_STORE_DISTANCE);
    const behind = [...this.waiting].filter(
      (idleWorker) => idleWorker.wants && idleWorker.checked < head && !isDue(idleWorker),
    );
    const concerned = [...this.waiting].filter(isDue);
    if (behind.length === 0) return concerned;
    const kinds = allKinds(store);
    const arrivals = store.rows<{ kind: number; last: number }>(
      'SELECT kind, max(position) AS last FROM events NOT INDEXED WHERE position > ? GROUP BY kind',
      behind.reduce((least, { checked }) => Math.min(least, checked), head),
    );
    for (const idleWorker of behind) {
      if (arrivals.some(({ kind, last }) => last > idleWorker.checked && idleWorker.wants?.(kinds[kind - 1] as Kind)))
        concerned.push(idleWorker);
      else idleWorker.checked = head;
    }
    return concerned;
  }
}
