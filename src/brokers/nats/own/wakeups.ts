import type { PreparedEvent } from '../../../core/events/prepare.js';
import { Wakeup } from '../../../core/time/waiting.js';
import type { NatsClient } from '../wire/client.js';

/** Rings are not stored, so whoever waits for one looks anyway this often. */
const POLL_MS = 1000;

/** Rung after an append, with the types in it as a JSON array, or with nothing where they are many. */
const LOG_BELL = 'evt.bell.log';
const MOST_NAMED_BYTES = 2000;

export function announce(client: NatsClient, events: readonly PreparedEvent[]): void {
  const types = JSON.stringify([...new Set(events.map(({ type }) => type))]);
  client.publish(LOG_BELL, types.length > MOST_NAMED_BYTES ? '' : types);
}

/** Hears of appends once, for all the workers of a connection. */
export class Announcements {
  private readonly listeners = new Set<(types: string[] | undefined) => void>();
  private stop: (() => void) | undefined;

  constructor(private readonly client: NatsClient) {}

  /** Gives the function that ends it. */
  listen(hear: (types: string[] | undefined) => void): () => void {
    this.stop ??= this.client.listen(LOG_BELL, (message) => {
      const types = typesIn(message.string());
      for (const listener of this.listeners) listener(types);
    });
    this.listeners.add(hear);
    return () => {
      if (!this.listeners.delete(hear) || this.listeners.size > 0) return;
      this.stop?.();
      this.stop = undefined;
    };
  }
}

/** Any program may publish to the subject. */
function typesIn(text: string): string[] | undefined {
  try {
    return text === '' ? undefined : (JSON.parse(text) as unknown[]).map(String);
  } catch {
    return undefined;
  }
}

/** Tells waiting processes that there is something to look at. It carries nothing that they rely on. */
export class WakeupSubject {
  count = 0;
  readonly stop: () => void;
  private readonly wakeup = new Wakeup();

  constructor(client: NatsClient, subject: string) {
    this.stop = client.listen(subject, () => this.notify());
  }

  notify(): void {
    this.count++;
    this.wakeup.wake();
  }

  /** Resolves once it has rung more than `rings` times. */
  async after(rings: number, signal: AbortSignal, limitMs = POLL_MS): Promise<void> {
    if (this.count === rings) await this.wakeup.wait(signal, Math.min(limitMs, POLL_MS));
  }
}
