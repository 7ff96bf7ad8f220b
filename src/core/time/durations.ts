import ms from 'ms';
import { invalid, quoted } from '../errors.js';

/** Milliseconds, or text such as `500ms`, `30s`, `1h30m` or `5 minutes`. */
export type Duration = number | string;

const PARTS = /\d*\.?\d+\s*[a-z]+/gi;
const MAX_DURATION_MS = 100 * 365 * 86_400_000;

/** Returns the duration in milliseconds, or undefined if `text` is invalid. Every number except 0 needs a unit. */
export function readDuration(text: string): number | undefined {
  if (text.trim() === '0') return 0;
  if (text.length > 100 || text.trim() === '' || text.replace(PARTS, '').trim() !== '') return undefined;
  const total = (text.match(PARTS) ?? []).reduce((sum, part) => sum + ms(part as ms.StringValue), 0);
  return Number.isNaN(total) ? undefined : total;
}

export function parseDuration(duration: Duration): number {
  const value = typeof duration === 'string' ? readDuration(duration) : duration;
  if (typeof value !== 'number' || !(value >= 0 && value <= MAX_DURATION_MS)) {
    throw invalid(
      `${quoted(String(duration))} is not a duration`,
      'Give a unit, as in 500ms, 30s, 7d or "5 minutes", up to 100 years.',
    );
  }
  return Math.round(value);
}

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['m', 60_000],
  ['s', 1000],
  ['ms', 1],
] as const;

/** Formats a duration like `1h30m`. The result is exact unless `parts` limits it to the largest units. */
export function formatDuration(durationMs: number, parts: number = UNITS.length): string {
  let rest = Math.max(0, Math.round(durationMs));
  const first = UNITS.findIndex(([, size]) => size <= rest);
  if (first === -1) return '0s';
  let text = '';
  for (const [unit, size] of UNITS.slice(first, first + parts)) {
    if (rest >= size) text += `${Math.floor(rest / size)}${unit}`;
    rest %= size;
  }
  return text;
}
