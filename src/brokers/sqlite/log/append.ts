import type { AppendResult, ExpectedVersion } from '../../../core/broker/log.js';
import type { PreparedEvent } from '../../../core/events/prepare.js';
import { StoredEvent } from '../../../core/events/stored-event.js';
import { checkVersion, precedes, reusedIdError, streamOf } from '../../../core/streams/versions.js';
import type { Store } from '../storage/store.js';
import { attributeHash } from './hash.js';
import { findStored, idKey, rememberIds } from './ids.js';

interface KindCount {
  sample: PreparedEvent;
  count: number;
  lastPosition: number;
  id: number;
  ordinal: number;
}

export function append(store: Store, events: PreparedEvent[], expected: ExpectedVersion | undefined): AppendResult[] {
  const log = store.row('SELECT head, received_at AS receivedAt FROM log') as { head: number; receivedAt: number };
  const keys = events.map(idKey);
  const { stored, reusedId } = findStored(store, events, keys);
  const versions = new Map<string, number>();
  const versionOf = (stream: string) =>
    versions.get(stream) ?? store.value<number | undefined>('SELECT version FROM streams WHERE name = ?', stream);
  if (expected !== undefined && events.length > 0) {
    const stream = streamOf(events);
    const isRetry = !reusedId && stored.size === events.length && precedes(expected, stored.get(0)?.streamVersion);
    if (!isRetry) checkVersion(stream, expected, versionOf(stream));
  }
  if (reusedId) throw reusedId;

  const results: AppendResult[] = [];
  const fresh: number[] = [];
  const firstWithKey = new Map<number | string, number>();
  for (const [index, event] of events.entries()) {
    let key: number | string = keys[index] as number;
    const other = events[firstWithKey.get(key) ?? index] as PreparedEvent;
    if (other.id !== event.id || other.source !== event.source) key = JSON.stringify([event.source, event.id]);
    const earlierIndex = firstWithKey.get(key);
    const original = earlierIndex === undefined ? stored.get(index) : results[earlierIndex];
    if (original) {
      const earlier = events[earlierIndex ?? -1];
      const error = earlier && reusedIdError(event, new StoredEvent(earlier.bytes));
      if (error) throw error;
      results.push({ ...original, duplicate: true });
      continue;
    }
    firstWithKey.set(key, index);
    const streamVersion = event.stream === undefined ? undefined : (versionOf(event.stream) ?? -1) + 1;
    if (event.stream !== undefined) versions.set(event.stream, streamVersion as number);
    results.push({ position: String(log.head + fresh.push(index)), duplicate: false, streamVersion });
  }
  if (fresh.length === 0) return results;

  const now = Date.now();
  const receivedAt = Math.max(log.receivedAt, now);
  const kinds = countKinds(
    store,
    fresh.map((index) => events[index] as PreparedEvent),
    log.head,
    receivedAt,
  );
  const insert = store.sql('INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, CAST(? AS TEXT))');
  for (const [offset, index] of fresh.entries()) {
    const { bytes, correlationId, causationId, stream, handling } = events[index] as PreparedEvent;
    const kind = kinds[offset] as KindCount;
    const storedHandling = handling && {
      dueAt: handling.delayMs ? now + handling.delayMs : undefined,
      depth: handling.depth,
      wantsReply: handling.wantsReply,
    };
    insert.run(
      log.head + offset + 1,
      kind.id,
      ++kind.ordinal,
      receivedAt,
      attributeHash(correlationId),
      attributeHash(causationId),
      stream ?? null,
      results[index]?.streamVersion ?? null,
      storedHandling ? JSON.stringify(storedHandling) : null,
      bytes,
    );
  }
  for (const [stream, version] of versions)
    store.run('INSERT OR REPLACE INTO streams VALUES (?, ?, ?)', stream, version, receivedAt);
  rememberIds(
    store,
    fresh.map((index) => keys[index] as number),
    log.head,
  );
  store.run('UPDATE log SET head = ?, received_at = ?', log.head + fresh.length, receivedAt);
  return results;
}

/** Updates the counts in `kinds`, and returns each event's kind. `ordinal` is the kind's count before this append. */
function countKinds(store: Store, events: PreparedEvent[], head: number, receivedAt: number): KindCount[] {
  const byType = new Map<string, KindCount[]>();
  const kinds = events.map((event, offset) => {
    let ofType = byType.get(event.type);
    if (!ofType) {
      ofType = [];
      byType.set(event.type, ofType);
    }
    let kind = ofType.find(({ sample }) => sample.level === event.level && sample.target === event.target);
    if (!kind) {
      kind = { sample: event, count: 0, lastPosition: 0, id: 0, ordinal: 0 };
      ofType.push(kind);
    }
    kind.count++;
    kind.lastPosition = head + offset + 1;
    return kind;
  });
  for (const kind of [...byType.values()].flat()) {
    const { type, level, target = '' } = kind.sample;
    const known = store.row<{ id: number; appended: number }>(
      'SELECT id, appended FROM kinds WHERE type = ? AND level = ? AND target = ?',
      type,
      level,
      target,
    );
    kind.ordinal = known?.appended ?? 0;
    const counts = [kind.ordinal + kind.count, kind.lastPosition, receivedAt];
    if (known)
      store.run('UPDATE kinds SET appended = ?, last_position = ?, last_at = ? WHERE id = ?', ...counts, known.id);
    kind.id =
      known?.id ??
      store.value(
        'INSERT INTO kinds (type, level, target, appended, last_position, last_at) VALUES (?, ?, ?, ?, ?, ?) RETURNING id',
        type,
        level,
        target,
        ...counts,
      );
  }
  return kinds;
}
