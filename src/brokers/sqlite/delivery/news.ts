import { Wakeup } from '../../../core/time/waiting.js';
import { allKinds, type Kind } from '../log/scope.js';
import type { Store } from '../storage/store.js';

/** A cursor that has only unwanted events before it is stored again once it can move this far. */
export const WORTH_STORING = 10_000;

/** The store as someone last saw it. `serial` changes with each subscription's revision, and with each replay. */
export interface Sight {
  head: number;
  serial: number;
}

export function sightOf(store: Store): Sight {
  return store.row('SELECT head, serial FROM log') as Sight;
}

export interface Interest extends Sight {
  /** Without it, no event is wanted. */
  wants?: ((kind: Kind) => boolean) | undefined;
  /** For a worker that holds a lease: it is woken after this long, or when this process hands events back. */
  holdsForMs?: number | undefined;
}

interface Sleeper extends Interest {
  /** No event up to here is one that it wants. */
  checked: number;
  wake(): void;
}

/** Looks at each change of the store once, for all the idle workers of a process, and wakes only those that it concerns. */
export class News {
  private readonly sleepers = new Set<Sleeper>();
  private watching: AbortController | undefined;

  constructor(private readonly store: Store) {}

  /** Resolves once the serial has changed, or a wanted event has arrived. */
  async wait(interest: Interest, signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    const wakeup = new Wakeup();
    const sleeper = { ...interest, checked: interest.head, wake: () => wakeup.wake() };
    const woken = wakeup.wait(signal, interest.holdsForMs);
    this.sleepers.add(sleeper);
    if (!this.watching) void this.watch();
    await woken;
    this.sleepers.delete(sleeper);
    if (this.sleepers.size > 0) return;
    this.watching?.abort();
    this.watching = undefined;
  }

  noteHandedBack(): void {
    for (const { holdsForMs, wake } of this.sleepers) if (holdsForMs !== undefined) wake();
  }

  private async watch(): Promise<void> {
    this.watching = new AbortController();
    const { signal } = this.watching;
    const { store } = this;
    while (!signal.aborted) {
      const { rings } = store.doorbell;
      // Whoever is woken by a failure meets it too, and reports it.
      const concerned = await store.read(() => this.concerned()).catch(() => [...this.sleepers]);
      for (const { wake } of concerned) wake();
      if (!signal.aborted) await store.doorbell.after(rings, signal);
    }
  }

  private concerned(): Sleeper[] {
    const { store } = this;
    const { head, serial } = sightOf(store);
    const isDue = (sleeper: Sleeper) =>
      sleeper.serial !== serial || (sleeper.wants !== undefined && head - sleeper.head >= WORTH_STORING);
    const behind = [...this.sleepers].filter((sleeper) => sleeper.wants && sleeper.checked < head && !isDue(sleeper));
    const concerned = [...this.sleepers].filter(isDue);
    if (behind.length === 0) return concerned;
    const kinds = allKinds(store);
    const arrivals = store.rows<{ kind: number; last: number }>(
      'SELECT kind, max(position) AS last FROM events NOT INDEXED WHERE position > ? GROUP BY kind',
      behind.reduce((least, { checked }) => Math.min(least, checked), head),
    );
    for (const sleeper of behind) {
      if (arrivals.some(({ kind, last }) => last > sleeper.checked && sleeper.wants?.(kinds[kind - 1] as Kind)))
        concerned.push(sleeper);
      else sleeper.checked = head;
    }
    return concerned;
  }
}
