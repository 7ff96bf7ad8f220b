// Entry ids, and positions: an id and its key, which together order the entries of many streams.
import type { Position, Start } from '../../core/broker/log.js';
import { invalid, quoted } from '../../core/errors.js';

export const BEFORE_ALL = '0-0';
const LAST_SEQUENCE = 2n ** 64n - 1n;

/** By the digits, as either half may be too large for a number. */
export function compareIds(a: string, b: string): number {
  const [dashA, dashB] = [a.indexOf('-'), b.indexOf('-')];
  if (dashA !== dashB) return dashA - dashB;
  if (a.length !== b.length && b.startsWith(a.slice(0, dashA))) return a.length - b.length;
  return a < b ? -1 : a > b ? 1 : 0;
}

export function idBefore(id: string): string {
  const [time, sequence] = id.split('-').map(BigInt) as [bigint, bigint];
  if (sequence > 0n) return `${time}-${sequence - 1n}`;
  return time === 0n ? BEFORE_ALL : `${time - 1n}-${LAST_SEQUENCE}`;
}

const LATEST_TIME = 253_402_300_799_999;

/** An id that its writer chose may be no time at all. */
export function timeOfId(id: string): number {
  return Math.min(Number.parseInt(id, 10), LATEST_TIME);
}

export const lastIdAt = (time: number) => (time < 0 ? BEFORE_ALL : `${Math.floor(time)}-${LAST_SEQUENCE}`);

export const positionOf = (id: string, key: string): Position => `${id}@${key}`;

/** The last id of a stream that is not past the position, or with `before`, that is before it. */
export function idAt(position: Position, key: string, before = false): string {
  const [, time, sequence = '0', own = key] = /^(\d{1,20})(?:-(\d{1,20}))?(?:@(.*))?$/s.exec(position) ?? [];
  if (time === undefined || BigInt(time) > LAST_SEQUENCE || BigInt(sequence) > LAST_SEQUENCE)
    throw invalid(
      `${quoted(position)} is not a position on Redis`,
      "Give an entry's id, such as 1700000000000-0, or a position from --meta.",
    );
  const id = `${BigInt(time)}-${BigInt(sequence)}`;
  return key > own || (before && key === own) ? idBefore(id) : id;
}

/** The id that a stream is read after. `lastId` is its newest. */
export function idOfStart(start: Start, key: string, lastId: string): string {
  if (start === 'beginning') return BEFORE_ALL;
  if (start === 'end') return lastId;
  if ('time' in start) return lastIdAt(start.time - 1);
  return 'after' in start ? idAt(start.after, key) : idAt(start.at, key, true);
}
