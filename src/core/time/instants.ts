import { invalid, quoted } from '../errors.js';
import { readDuration } from './durations.js';

const DATE = String.raw`\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])`;
const HOUR_MINUTE = String.raw`(?:[01]\d|2[0-3]):[0-5]\d`;
const WITH_OFFSET = new RegExp(
  String.raw`^${DATE}[T ]${HOUR_MINUTE}(?::(?:[0-5]\d|60)(?:[.,]\d+)?)?(?:Z|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?)$`,
  'i',
);
const ISO_8601 = new RegExp(
  String.raw`^(${DATE})(?:[T ](${HOUR_MINUTE})(?::([0-5]\d|60)(?:[.,](\d+))?)? ?(Z|[+-]\d\d(?::?\d\d)?)?)?$`,
  'i',
);

function dayExists(text: string): boolean {
  const day = (text.charCodeAt(8) - 48) * 10 + text.charCodeAt(9) - 48;
  return day <= 28 || new Date(text.slice(0, 10)).getUTCDate() === day;
}

/** Whether `text` is an ISO 8601 time with an offset. This is looser than RFC 3339, as producers may omit seconds. */
export function isEventTime(text: string): boolean {
  return WITH_OFFSET.test(text) && dayExists(text);
}

/** Nanoseconds since 1970 for ISO 8601 text. Text without an offset is read in `zone`. */
export function readInstant(text: string, zone: 'utc' | 'local'): bigint | undefined {
  const parts = ISO_8601.exec(text);
  if (!parts || !dayExists(text)) return undefined;
  const [, date, clock = '00:00', seconds = '0', fraction = '', offset = zone === 'utc' ? 'Z' : ''] = parts;
  const minute = Date.parse(`${date}T${clock}${offset.length === 3 ? `${offset}:00` : offset.toUpperCase()}`);
  if (Number.isNaN(minute)) return undefined;
  return BigInt(minute + Number(seconds) * 1000) * 1_000_000n + BigInt(fraction.slice(0, 9).padEnd(9, '0'));
}

/** Milliseconds since 1970 for an ISO 8601 time (local if it has no offset) or a duration ago. */
export function readTime(text: string, now = Date.now()): number | undefined {
  const instant = readInstant(text.trim(), 'local');
  if (instant !== undefined) return Number(instant / 1_000_000n);
  const ago = text.trim() === 'now' ? 0 : readDuration(text.replace(/ ago$/, ''));
  return ago === undefined ? undefined : now - Math.round(ago);
}

export function parseTime(text: string, now = Date.now()): number {
  const time = readTime(text, now);
  if (time !== undefined) return time;
  throw invalid(
    `${quoted(text)} is not a time`,
    'Give ISO 8601, as in 2027-01-31T09:00:00Z, or a duration ago, as in 15m.',
  );
}

export function isoTime(time: number): string {
  return new Date(time).toISOString();
}

/** Formats a time for JSON output, in which an unknown time is null. */
export function isoTimeOrNull(time: number | null | undefined): string | null {
  return time === null || time === undefined ? null : isoTime(time);
}
