import { formatDuration } from '../../core/time/durations.js';

const BARS = '▁▂▃▄▅▆▇';

/** A change smaller than this is noise, and must not fill the height. */
const LEAST_SPAN = 10;

/** The last `length` values. Only zero gets the lowest bar; `fromLowest` shows how a large number moves. */
export function sparkline(values: readonly number[], length: number, fromLowest = false): string {
  const shown = values.slice(-length);
  const low = fromLowest ? Math.min(...shown) : 0;
  const span = Math.max(LEAST_SPAN, Math.max(...shown) - low);
  const barOf = (value: number) => BARS[value === 0 ? 0 : 1 + Math.round(((value - low) / span) * (BARS.length - 2))];
  const bars = shown.map(barOf).join('');
  // Before the first value no change is known, so the line starts level.
  return bars.padStart(length, bars[0] ?? ' ');
}

/** An age that moves in steps of a second, then ten, then a minute, so that a quiet screen is seldom redrawn. */
export function roundedAgeMs(time: number): number {
  const ageMs = Math.max(0, Date.now() - time);
  return ageMs - (ageMs % (ageMs < 10_000 ? 1000 : ageMs < 60_000 ? 10_000 : 60_000));
}

export function ageOf(time: number | null): string {
  return time === null ? '-' : formatDuration(roundedAgeMs(time), 2);
}

export function progressBar(share: number, width: number): string {
  return '█'.repeat(Math.round(share * width)).padEnd(width, '░');
}
