import { QUOTE } from '../json/characters.js';
import type { JsonInput } from './json-input.js';
import type { JsonOutput } from './json-output.js';

export const DAY_SECONDS = 86_400;
export const SECOND_NANOS = 1_000_000_000n;
/** RFC 3339 can write only the years 1 to 9999. */
const [FIRST_SECOND, LAST_SECOND] = [-62_135_596_800, 253_402_300_799];
const DATE = /^\d{4}-\d\d-\d\d$/;
const CLOCK = /^([01]\d|2[0-3]):([0-5]\d):([0-5]\d)(?:\.(\d{1,9}))?$/;
const INSTANT = /^(.{10})[T ]([\d:.]+)(Z|([+-])([01]\d|2[0-3]):([0-5]\d))?$/i;

export function isWritableTime(seconds: number): boolean {
  return seconds >= FIRST_SECOND && seconds <= LAST_SECOND;
}

const datesByDay = new Map<number, string>();

/** Dates are kept once written, because `toISOString` is slow and the messages of a stream share a few days. */
export function dateText(day: number): string {
  let text = datesByDay.get(day);
  if (text === undefined) {
    if (datesByDay.size > 10_000) datesByDay.clear();
    text = new Date(day * DAY_SECONDS * 1000).toISOString().slice(0, 10);
    datesByDay.set(day, text);
  }
  return text;
}

/** Writes the fraction of a second with 0, 3, 6 or 9 digits, whichever is the fewest that is exact. */
export function writeFraction(output: JsonOutput, nanos: number): void {
  if (nanos === 0) return;
  output.ascii('.');
  if (nanos % 1e6 === 0) output.digits(nanos / 1e6, 3);
  else if (nanos % 1e3 === 0) output.digits(nanos / 1e3, 6);
  else output.digits(nanos, 9);
}

export function writeClock(output: JsonOutput, seconds: number, nanos: number): void {
  output.digits(seconds / 3600, 2);
  output.ascii(':');
  output.digits((seconds % 3600) / 60, 2);
  output.ascii(':');
  output.digits(seconds % 60, 2);
  writeFraction(output, nanos);
}

export function writeInstant(output: JsonOutput, seconds: number, nanos: number, zone: 'Z' | '' = 'Z'): void {
  const day = Math.floor(seconds / DAY_SECONDS);
  output.byte(QUOTE);
  output.ascii(dateText(day));
  output.ascii('T');
  writeClock(output, seconds - day * DAY_SECONDS, nanos);
  output.ascii(zone);
  output.byte(QUOTE);
}

/** Reads a date as nanoseconds since 1970. */
export function parseDate(text: string): bigint | undefined {
  const seconds = DATE.test(text) ? Date.parse(text) / 1000 : Number.NaN;
  const exists = isWritableTime(seconds) && dateText(seconds / DAY_SECONDS) === text;
  return exists ? BigInt(seconds) * SECOND_NANOS : undefined;
}

/** Reads a time of day as nanoseconds since midnight. */
export function parseClock(text: string): bigint | undefined {
  const [, hours, minutes, seconds, fraction = ''] = CLOCK.exec(text) ?? [];
  if (hours === undefined) return undefined;
  return BigInt(`${Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)}${fraction.padEnd(9, '0')}`);
}

/** Reads an RFC 3339 time as nanoseconds since 1970. A local time has no zone, and any other time must have one. */
export function parseInstant(text: string, isLocal = false): bigint | undefined {
  const [, dateAsText = '', clockAsText = '', zone, sign, hours = 0, minutes = 0] = INSTANT.exec(text) ?? [];
  const [date, clock] = [parseDate(dateAsText), parseClock(clockAsText)];
  if (date === undefined || clock === undefined || isLocal !== (zone === undefined)) return undefined;
  const offset = BigInt(Number(hours) * 3600 + Number(minutes) * 60) * SECOND_NANOS;
  return date + clock + (sign === '-' ? offset : -offset);
}

export const AN_INSTANT = 'a time such as "2027-01-31T12:00:00Z"';

export function instantOf(input: JsonInput): { seconds: number; nanos: number } {
  const total = parseInstant(input.text(AN_INSTANT));
  if (total === undefined) throw input.mustBe(AN_INSTANT);
  return splitNanos(total);
}

/** Splits a time into seconds and the nanoseconds after them, which are never negative. */
export function splitNanos(total: bigint): { seconds: number; nanos: number } {
  const nanos = ((total % SECOND_NANOS) + SECOND_NANOS) % SECOND_NANOS;
  return { seconds: Number((total - nanos) / SECOND_NANOS), nanos: Number(nanos) };
}

/** Returns the fraction of a second with 0, 3, 6 or 9 digits, whichever is the fewest that is exact. */
export function fractionText(nanos: number): string {
  return nanos === 0 ? '' : `.${String(nanos).padStart(9, '0')}`.replace(/(?:000)+$/, '');
}

/** Returns a time as RFC 3339 text in UTC, or undefined if that form cannot show it. */
export function instantText(seconds: number, nanos: number): string | undefined {
  if (!(seconds >= FIRST_SECOND && seconds <= LAST_SECOND) || nanos < 0 || nanos >= 1e9) return undefined;
  return `${new Date(seconds * 1000).toISOString().slice(0, 19)}${fractionText(nanos)}Z`;
}
