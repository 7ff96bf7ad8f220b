import { HEARTBEAT_MS, type WorkerIdentity } from '../../../core/broker/delivery.js';
import type { WorkerInfo } from '../../../core/broker/subscriptions.js';
import { hasExited } from '../../../core/delivery/process-identity.js';
import type { Store } from '../storage/store.js';

const SILENT_MS = 5 * HEARTBEAT_MS;

export function liveWorkers(store: Store, name: string): WorkerInfo[] {
  const infos = store.values<string>(
    'SELECT info FROM workers WHERE subscription = ? AND seen_at > ?',
    name,
    Date.now() - SILENT_MS,
  );
  return infos.map((info) => JSON.parse(info) as WorkerInfo).filter((worker) => !hasExited(worker));
}

export function markSeen(store: Store, { subscription, accepts: _, ...info }: WorkerIdentity): void {
  const now = Date.now();
  store.run('DELETE FROM workers WHERE subscription = ? AND seen_at <= ?', subscription, now - SILENT_MS);
  store.run('INSERT OR REPLACE INTO workers VALUES (?, ?, ?, ?)', info.id, subscription, now, JSON.stringify(info));
}

export function lastSeen(store: Store, { id }: WorkerIdentity): number | undefined {
  return store.value('SELECT seen_at FROM workers WHERE id = ?', id);
}
