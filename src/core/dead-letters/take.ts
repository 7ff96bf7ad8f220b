import { type Broker, methodOf, partOf } from '../broker/broker.js';
import type { Takeable, TakenLetter } from '../broker/taken.js';
import { runAudited } from '../operations/audit.js';

export interface TakePlan {
  name: string | undefined;
  /** The queues to take from. At most each queue's planned count is taken, even if more letters arrive. */
  queues: Takeable[];
  limit: number | undefined;
}

export interface TakeOptions {
  reason?: string | undefined;
  onProgress?: ((taken: number) => void) | undefined;
}

export async function planTake(broker: Broker, name: string | undefined, limit?: number): Promise<TakePlan> {
  let left = limit ?? Number.POSITIVE_INFINITY;
  const queues: Takeable[] = [];
  for (const { count, ...queue } of await methodOf(broker, 'takeover', 'takeable', 'take dead letters')(name)) {
    if (count === 0 || left === 0) continue;
    queues.push({ ...queue, count: count && Math.min(count, left) });
    left -= Math.min(count ?? 0, left);
  }
  return { name, queues, limit };
}

/** Moves the letters into the embedded store. Each letter is on disk before it is removed from its broker. */
export function runTake(
  broker: Broker,
  { name, queues, limit = Number.POSITIVE_INFINITY }: TakePlan,
  { reason, onProgress }: TakeOptions,
  signal: AbortSignal,
): Promise<{ taken: number }> {
  const take = methodOf(broker, 'takeover', 'take', 'take dead letters');
  const counts = { taken: 0 };
  const keep = async (letters: TakenLetter[]) => {
    await partOf(broker, 'taken', 'take dead letters').keep(broker.origin as string, letters);
    counts.taken += letters.length;
    onProgress?.(counts.taken);
  };
  const takeAll = async () => {
    for (const { queue, count } of queues) {
      const most = Math.min(count ?? Number.POSITIVE_INFINITY, limit - counts.taken);
      if (most > 0 && !signal.aborted) await take({ queue, most }, keep, signal);
    }
    return counts;
  };
  return runAudited(broker, { action: 'dlq take', resource: name, reason, details: { queues } }, takeAll, counts);
}
