import { QUOTE } from '../../json/characters.js';
import type { JsonInput } from '../json-input.js';
import type { JsonOutput } from '../json-output.js';
import {
  AN_INSTANT,
  DAY_SECONDS,
  dateText,
  isWritableTime,
  parseClock,
  parseDate,
  parseInstant,
  splitNanos,
  writeClock,
  writeInstant,
} from '../times.js';

/** A logical type that counts units of time. */
export interface TimeType {
  form: 'date' | 'time' | 'timestamp' | 'local-timestamp';
  unitNanos: number;
}

const UNIT_NANOS: Record<string, number> = { millis: 1e6, micros: 1e3, nanos: 1 };
const EXAMPLES = {
  date: 'a date such as "2027-01-31"',
  time: 'a time of day such as "12:00:00"',
  timestamp: AN_INSTANT,
  'local-timestamp': 'a time with no zone, such as "2027-01-31T12:00:00"',
};

export function timeTypeOf(kind: 'int' | 'long', logicalType = ''): TimeType | undefined {
  if (kind === 'int' && logicalType === 'date') return { form: 'date', unitNanos: DAY_SECONDS * 1e9 };
  const [, form, unit = ''] = /^(time|timestamp|local-timestamp)-(millis|micros|nanos)$/.exec(logicalType) ?? [];
  if (!form || (kind === 'int') !== (logicalType === 'time-millis')) return undefined;
  return { form: form as TimeType['form'], unitNanos: UNIT_NANOS[unit] as number };
}

/** Writes a count as text, or as a number if it is outside the range that text can show. */
export function writeTime(output: JsonOutput, { form, unitNanos }: TimeType, count: number | bigint): void {
  if (form === 'date') {
    if (isWritableTime(Number(count) * DAY_SECONDS)) output.plainString(dateText(Number(count)));
    else output.integer(count);
    return;
  }
  let seconds: number;
  let nanos: number;
  if (typeof count === 'number' && count >= 0) {
    const perSecond = 1e9 / unitNanos;
    const units = count % perSecond;
    seconds = (count - units) / perSecond;
    nanos = units * unitNanos;
  } else ({ seconds, nanos } = splitNanos(BigInt(count) * BigInt(unitNanos)));
  if (form === 'time' ? seconds < 0 || seconds >= DAY_SECONDS : !isWritableTime(seconds)) return output.integer(count);
  if (form !== 'time') return writeInstant(output, seconds, nanos, form === 'timestamp' ? 'Z' : '');
  output.byte(QUOTE);
  writeClock(output, seconds, nanos);
  output.byte(QUOTE);
}

export function countOf({ form, unitNanos }: TimeType, input: JsonInput): bigint {
  const text = input.text(EXAMPLES[form]);
  const nanos =
    form === 'date' ? parseDate(text) : form === 'time' ? parseClock(text) : parseInstant(text, form !== 'timestamp');
  if (nanos === undefined) throw input.mustBe(EXAMPLES[form]);
  if (nanos % BigInt(unitNanos) !== 0n)
    throw input.mustBe(`in whole ${unitNanos === 1e6 ? 'milliseconds' : 'microseconds'}`);
  return nanos / BigInt(unitNanos);
}
