import type { Limit } from '../broker/limit.js';
import type { Settings } from '../subscriptions/settings.js';

const WORK_MS = 100;
const MAX_CLAIM: Limit = { count: 4000, bytes: 4 * 1024 * 1024 };

interface Load {
  running: number;
  queued: number;
  finished: number;
}

/** Sizes each claim at about 100 ms of work: fast handlers get large batches, and slow handlers hold few events. */
export class ClaimSize {
  private since = performance.now();
  private finished = 0;
  private previous = 0;

  constructor(private readonly maxCount = MAX_CLAIM.count) {}

  /** Returns the limit for the next claim, or undefined while the worker has enough to do. */
  next({ running, queued, finished }: Load, { ordered, concurrency }: Settings): Limit | undefined {
    if (queued > 0) return undefined;
    const now = performance.now();
    const recent = Math.floor(((finished - this.finished) * WORK_MS) / Math.max(1, now - this.since));
    const count = Math.min(
      MAX_CLAIM.count,
      this.maxCount,
      (ordered ? 1 : concurrency) - running + Math.min(recent, this.previous * 4),
    );
    if (count <= 0) return undefined;
    this.since = now;
    this.finished = finished;
    this.previous = count;
    return { ...MAX_CLAIM, count };
  }
}
