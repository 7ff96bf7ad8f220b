import { invalid, quoted } from '../errors.js';
import { readDuration } from '../time/durations.js';

/** A cron pattern, or a fixed interval that cron cannot express. */
export type Recurrence = { cron: string } | { intervalMs: number };

export const SCHEDULE_HINT =
  'Give cron, as in "0 9 * * MON-FRI", or a phrase: "every 30 minutes", "every day at 00:00", ' +
  '"every monday at 09:00", "every month on 1st at 00:00".';

const DAYS = ['sunday', 'monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday'];
const DAY_GROUPS = new Map([
  ['day', '*'],
  ['weekday', '1-5'],
  ['weekend', '0,6'],
  ['week', '1'],
]);
const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];

/** Returns cron's minute and hour fields for `09:00`, `9am`, `noon` or `midnight`. */
function clockFields(text: string): string | undefined {
  if (text === 'noon' || text === 'midnight') return text === 'noon' ? '0 12' : '0 0';
  const [, hours, minutes, half] = /^(\d\d?)(?::([0-5]\d))? ?(am|pm)?$/.exec(text) ?? [];
  const hour = Number(hours);
  if (half ? !(hour >= 1 && hour <= 12) : minutes === undefined || hour > 23) return undefined;
  return `${Number(minutes ?? 0)} ${half ? (hour % 12) + (half === 'pm' ? 12 : 0) : hour}`;
}

/** Returns cron's day, month and weekday fields for a phrase such as `month on the 1st`. */
function calendarFields(text: string): string | undefined {
  const monthly = /^month(?: on (?:the )?(?:([1-9]|[12]\d|3[01])(?:st|nd|rd|th)?|(last)(?: day)?))?$/.exec(text);
  if (monthly) return `${monthly[2] ? 'L' : (monthly[1] ?? 1)} * *`;
  if (DAY_GROUPS.has(text)) return `* * ${DAY_GROUPS.get(text)}`;
  const names = text.replace(/^week on /, '').split(/, ?(?:and )?| and /);
  const days = names.map((name) => DAYS.findIndex((day) => day === name || day.slice(0, 3) === name));
  return days.includes(-1) ? undefined : `* * ${days.join(',')}`;
}

function intervalOf(text: string): Recurrence | undefined {
  // Months and years have no fixed length.
  if (/\d\s*(?:mo|y)/.test(text)) return undefined;
  const intervalMs = readDuration(/^(?:second|minute|hour)$/.test(text) ? `1 ${text}` : text);
  if (!intervalMs || intervalMs % SECOND !== 0 || intervalMs > 3650 * DAY) return undefined;
  const divides = (whole: number, unit: number) => whole % intervalMs === 0 && intervalMs % unit === 0;
  if (intervalMs === HOUR) return { cron: '0 * * * *' };
  if (intervalMs < HOUR && divides(HOUR, MINUTE)) return { cron: `*/${intervalMs / MINUTE} * * * *` };
  if (!divides(DAY, HOUR)) return { intervalMs };
  // Hours are listed because, unlike a cron step, a list neither repeats nor skips a tick when the clocks change.
  const hours = Array.from({ length: DAY / intervalMs }, (_, index) => (index * intervalMs) / HOUR);
  return { cron: `0 ${hours.join(',')} * * *` };
}

/** Parses a cron pattern or a phrase such as "every 5 minutes". Cron syntax is validated later. */
export function recurrenceOf(schedule: string): Recurrence {
  const text = schedule.trim().replace(/\s+/g, ' ');
  if (/^@\w+$|^[\d*?][\d*?,/-]*(?: [^ :]+){4,6}$/.test(text)) return { cron: text };
  const [when = '', time, ...rest] = text
    .toLowerCase()
    .replace(/^every /, '')
    .split(' at ');
  const [clock, calendar] = [clockFields(time ?? 'midnight'), calendarFields(when)];
  if (clock && calendar && rest.length === 0) return { cron: `${clock} ${calendar}` };
  const interval = time === undefined ? intervalOf(when) : undefined;
  if (interval) return interval;
  throw invalid(`${quoted(schedule)} is not a schedule`, SCHEDULE_HINT);
}
