// Where a subscription is in a log whose positions are numbers, and which selection applies where.
import { PRIORITIES } from '../events/priority.js';
import { type Selection, selectionKey, selectionOf } from '../filters/selection.js';

export const LEVELS = PRIORITIES.map((_, level) => level);

/** Finished epochs only tell `trace` what once applied, so few are kept. */
const PAST_EPOCHS = 20;
const REMEMBERED_SKIPS = 50;

export interface Range {
  after: number;
  through: number;
}

/** A selection that applies up to a position. */
export interface Epoch {
  through: number;
  selection: Selection;
}

export interface Cursors {
  /** For each priority level, the position up to which events have been taken from the log. */
  cursors: number[];
  /** Earlier selections, oldest first. */
  epochs: Epoch[];
  /** What was never delivered. */
  skipped: Range[];
}

export function cursorsAt(position: number): Cursors {
  return { cursors: LEVELS.map(() => position), epochs: [], skipped: [{ after: 0, through: position }] };
}

/** The priority levels that share each cursor, furthest behind first. */
export function levelsByCursor(cursors: readonly number[]): { cursor: number; levels: number[] }[] {
  return [...new Set(cursors)]
    .sort((a, b) => a - b)
    .map((cursor) => ({ cursor, levels: LEVELS.filter((level) => cursors[level] === cursor) }));
}

/** Splits a range where the selection changed. */
export function splitByEpoch(range: Range, epochs: readonly Epoch[], today: Selection): (Range & Epoch)[] {
  const parts: (Range & Epoch)[] = [];
  let { after } = range;
  for (const epoch of [...epochs, { through: range.through, selection: today }]) {
    const through = Math.min(epoch.through, range.through);
    if (through <= after) continue;
    parts.push({ after, through, selection: epoch.selection });
    after = through;
  }
  return parts;
}

/** A changed selection takes effect past `head`. */
export function epochsAfterChange(
  { cursors, epochs }: Omit<Cursors, 'skipped'>,
  old: Selection,
  changed: Selection,
  head: number,
): Epoch[] {
  if (selectionKey(old) === selectionKey(changed)) return epochs;
  const behind = Math.min(...cursors);
  const all = [...epochs, { through: head, selection: selectionOf(old) }];
  return all.filter(({ through }, index) => through > behind || index >= all.length - PAST_EPOCHS);
}

/** History is delivered by today's selection, while what is still pending keeps the selection it arrived under. */
export function cursorsAfterSeek({ cursors, epochs, skipped }: Cursors, today: Selection, to: number): Cursors {
  const behind = Math.min(...cursors);
  const pending = epochs.filter(({ through }) => through > behind);
  const history = pending.length > 0 ? [{ through: behind, selection: selectionOf(today) }, ...pending] : [];
  return {
    cursors: LEVELS.map(() => to),
    epochs: to >= behind ? epochs : history,
    skipped: [...skipped, { after: behind, through: to }]
      .map(({ after, through }) => ({ after, through: Math.min(through, to) }))
      .filter(({ after, through }) => after < through)
      .slice(-REMEMBERED_SKIPS),
  };
}
