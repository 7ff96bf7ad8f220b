import { formatDuration } from '../../core/time/durations.js';

const BARS = '▁▂▃▄▅▆▇█';

/** The last `length` values, scaled from zero. */
export function sparkline(values: readonly number[], length: number): string {
  const shown = values.slice(-length);
  const peak = Math.max(1, ...shown);
  return shown
    .map((value) => BARS[Math.ceil((value / peak) * (BARS.length - 1))])
    .join('')
    .padStart(length, BARS[0]);
}

/** An age that stands still for a minute at a time once it is a minute old, so that a quiet screen is not redrawn. */
export function calmAgeMs(time: number): number {
  const ageMs = Math.max(0, Date.now() - time);
  return ageMs - (ageMs % (ageMs < 60_000 ? 1000 : 60_000));
}

export function ageOf(time: number | null): string {
  return time === null ? '-' : formatDuration(calmAgeMs(time), 2);
}

export function progressBar(share: number, width: number): string {
  return '█'.repeat(Math.round(share * width)).padEnd(width, '░');
}
