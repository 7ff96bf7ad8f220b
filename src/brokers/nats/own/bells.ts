import { Wakeup } from '../../../core/time/waiting.js';
import type { Link } from '../wire/link.js';

/** Rings are not stored, so whoever waits for one looks anyway this often. */
export const POLL_MS = 1000;

/** Rung after an append. */
export const LOG_BELL = 'evt.bell.log';

/** Tells waiting processes that there is something to look at. It carries nothing that they rely on. */
export class Bell {
  rings = 0;
  readonly stop: () => void;
  private readonly wakeup = new Wakeup();

  constructor(link: Link, subjects: string[]) {
    const stops = subjects.map((subject) =>
      link.listen(subject, () => {
        this.rings++;
        this.wakeup.wake();
      }),
    );
    this.stop = () => {
      for (const stop of stops) stop();
    };
  }

  /** Resolves once it has rung more than `rings` times. */
  async after(rings: number, signal: AbortSignal, limitMs = POLL_MS): Promise<void> {
    if (this.rings === rings) await this.wakeup.wait(signal, Math.min(limitMs, POLL_MS));
  }
}
