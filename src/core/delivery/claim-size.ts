import type { Limit } from '../broker/limit.js';
import type { Settings } from '../subscriptions/settings.js';

const WORK_MS = 100;
const MOST: Limit = { count: 4000, bytes: 4 * 1024 * 1024 };

interface Load {
  running: number;
  queued: number;
  /** A running total. */
  finished: number;
}

/** Sizes claims at about 100 ms of work, so that fast handlers get large batches and slow ones hoard nothing. */
export class ClaimSize {
  private since = performance.now();
  private finished = 0;
  private previous = 0;

  /** Undefined while the worker has enough to do. */
  next({ running, queued, finished }: Load, { ordered, concurrency }: Settings): Limit | undefined {
    if (queued > 0) return undefined;
    const now = performance.now();
    const pace = Math.floor(((finished - this.finished) * WORK_MS) / Math.max(1, now - this.since));
    const count = Math.min(MOST.count, (ordered ? 1 : concurrency) - running + Math.min(pace, this.previous * 4));
    if (count <= 0) return undefined;
    this.since = now;
    this.finished = finished;
    this.previous = count;
    return { ...MOST, count };
  }
}
