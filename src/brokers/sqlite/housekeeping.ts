import type { Store } from './storage/store.js';
import { removeSubscription } from './subscriptions/define.js';

const EVERY_MS = 5000;
const REPLY_LIFE_MS = 3_600_000;

/** Returns a task that deletes expired temporary subscriptions and old replies. Every writing process runs it. */
export function housekeeping(store: Store): () => void {
  let nextAt = 0;
  return () => {
    if (performance.now() < nextAt) return;
    nextAt = performance.now() + EVERY_MS;
    const now = Date.now();
    for (const name of store.values<string>('SELECT name FROM subscriptions WHERE expires_at <= ?', now))
      removeSubscription(store, name);
    store.run(
      'DELETE FROM replies WHERE position IN (SELECT position FROM replies WHERE at < ? LIMIT 20000)',
      now - REPLY_LIFE_MS,
    );
  };
}
