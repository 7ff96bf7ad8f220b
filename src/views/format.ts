import { formatDuration } from '../core/time/durations.js';

/** Formats a count such as `18,452`, or `?` for a count that the broker cannot tell. */
export function formatCount(count: number | null | undefined): string {
  return count === null || count === undefined ? '?' : String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ',');
}

export function counted(count: number | null, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function formatRate(perSecond: number | null): string {
  if (perSecond === null) return '?';
  return `${perSecond === 0 || perSecond >= 10 ? formatCount(perSecond) : Number(perSecond.toFixed(2))}/s`;
}

export function formatAge(time: number, now = Date.now()): string {
  return formatDuration(Math.floor((now - time) / 1000) * 1000, 2);
}

const pad = (value: number, length = 2) => String(value).padStart(length, '0');

/** Formats a local time, such as `14:02:10.933`. */
export function formatClock(time: number): string {
  const date = new Date(time);
  return `${pad(date.getHours())}:${pad(date.getMinutes())}:${pad(date.getSeconds())}.${pad(date.getMilliseconds(), 3)}`;
}

export function formatDate(time: number): string {
  const date = new Date(time);
  return `${date.getFullYear()}-${pad(date.getMonth() + 1)}-${pad(date.getDate())}`;
}

export function formatMoment(time: number): string {
  return `${formatDate(time)} ${formatClock(time).slice(0, 8)}`;
}
