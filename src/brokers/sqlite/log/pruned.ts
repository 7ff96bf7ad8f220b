import type { LogScope, Start } from '../../../core/broker/log.js';
import { CATEGORY } from '../storage/schema.js';
import type { Store } from '../storage/store.js';
import { headOf, resolveStart } from './positions.js';
import type { Range } from './scan.js';
import { Scope } from './scope.js';

/** Returns the last pruned position among the scope's types, or 0 if nothing in the range was pruned. */
export function lastPruned(store: Store, scope: Scope, { after, through }: Range): number {
  if (after >= through || store.value<number>('SELECT pruned_through FROM log') <= after) return 0;
  return store.value(
    'SELECT coalesce(max(pruned_through), 0) FROM kinds WHERE id IN (SELECT value FROM json_each(?))',
    scope.kinds(store).json,
  );
}

export function wasPruned(store: Store, scope: LogScope, start: Start): boolean {
  const after = resolveStart(store, start);
  if (lastPruned(store, new Scope(scope), { after, through: headOf(store) }) <= after) return false;
  const { stream, category } = scope;
  if (stream === undefined && category === undefined) return true;
  // Versions count from 0 without gaps, so a stream that has fewer events than versions has been pruned.
  const condition = stream === undefined ? `${CATEGORY} = @name` : 'stream = @name';
  const versions = `SELECT total(version + 1) FROM (SELECT name AS stream, version FROM streams) WHERE ${condition}`;
  const events = `SELECT count(*) FROM events WHERE stream IS NOT NULL AND ${condition}`;
  return store.value(`SELECT (${versions}) > (${events})`, { name: stream ?? category }) === 1;
}
