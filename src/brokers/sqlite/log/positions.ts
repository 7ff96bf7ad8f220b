import type { Position, Start } from '../../../core/broker/log.js';
import { numberedPosition } from '../../../core/reading/numbered-position.js';
import type { Store } from '../storage/store.js';

export function headOf(store: Store): number {
  return store.value('SELECT head FROM log');
}

export function parsePosition(store: Store, position: Position): number {
  const head = headOf(store);
  return numberedPosition(position, head, {
    log: 'log',
    hint: 'Give beginning, end, a time such as 15m, or a position from evt tail --meta.',
  });
}

/** Returns the last position that arrived before `time`. Arrival times never decrease, so binary search works. */
export function positionBefore(store: Store, time: number): number {
  let low = 0;
  for (let high = headOf(store); low < high; ) {
    const middle = Math.ceil((low + high) / 2);
    const arrival = store.value<number | undefined>(
      'SELECT received_at FROM events WHERE position >= ? ORDER BY position LIMIT 1',
      middle,
    );
    if (arrival !== undefined && arrival < time) low = middle;
    else high = middle - 1;
  }
  return low;
}

export function resolveStart(store: Store, start: Start): number {
  if (start === 'beginning') return 0;
  if (start === 'end') return headOf(store);
  if ('time' in start) return positionBefore(store, start.time);
  return 'after' in start ? parsePosition(store, start.after) : Math.max(0, parsePosition(store, start.at) - 1);
}

export function arrivalOf(store: Store, position: number): number | undefined {
  return store.value('SELECT received_at FROM events WHERE position = ?', position);
}
