import { isKind } from '../core/errors.js';
import { sleep } from '../core/time/waiting.js';
import type { OpenOptions } from './options.js';

const FIRST_GAP_MS = 100;
const LONGEST_GAP_MS = 3000;

/** Paces the retries of a client that does not reconnect by itself, and reports each loss and recovery once. */
export class Outage {
  private gapMs = 0;

  constructor(private readonly onConnection: OpenOptions['onConnection']) {}

  /** Waits before the next try. Any error but an unreachable server is thrown again. */
  async endure(error: unknown, signal: AbortSignal | undefined): Promise<void> {
    if (!isKind(error, 'unreachable')) throw error;
    if (this.gapMs === 0) this.onConnection?.(false, error.message);
    this.gapMs = Math.min(LONGEST_GAP_MS, this.gapMs * 2 || FIRST_GAP_MS);
    await sleep(this.gapMs, signal);
  }

  end(): void {
    if (this.gapMs > 0) this.onConnection?.(true);
    this.gapMs = 0;
  }
}

/** Makes the first request to a server, again and again if the caller is patient. */
export async function firstContact<Result>(
  request: () => Promise<Result>,
  { patient, onConnection, signal }: OpenOptions,
): Promise<Result> {
  const outage = new Outage(onConnection);
  for (;;) {
    try {
      const result = await request();
      outage.end();
      return result;
    } catch (error) {
      if (patient) await outage.endure(error, signal);
      if (!patient || signal?.aborted) throw error;
    }
  }
}
