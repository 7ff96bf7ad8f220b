import { invalid, messageOf, quoted } from '../errors.js';
import { recurrenceOf, SCHEDULE_HINT } from './phrases.js';

/** The default is not the machine's zone, so that a schedule fires at the same times wherever it is added or run. */
export const DEFAULT_TIME_ZONE = 'UTC';

export interface Timetable {
  /** The first tick after a time, or null if there will be none. */
  after(time: number): number | null;
  /** The last tick at or before a time. */
  latest(time: number): number | null;
}

export function checkTimeZone(name: string): string {
  if (name === DEFAULT_TIME_ZONE) return name;
  try {
    const known = new Intl.DateTimeFormat('en', { timeZone: name }).resolvedOptions().timeZone;
    return known.toLowerCase() === name.toLowerCase() ? known : name;
  } catch {
    throw invalid(`${quoted(String(name))} is not a time zone`, 'Name one like Europe/Paris, America/New_York or UTC.');
  }
}

export function timetableOf(schedule: string, timeZone: string): Timetable {
  const recurrence = recurrenceOf(schedule);
  if ('intervalMs' in recurrence) {
    const latest = (time: number) => Math.floor(time / recurrence.intervalMs) * recurrence.intervalMs;
    return { latest, after: (time) => latest(time) + recurrence.intervalMs };
  }
  // croner loads lazily but synchronously, so that a bad schedule is refused before anything is created for it.
  const { Cron } = require('croner') as typeof import('croner');
  try {
    // As in Vixie cron, a time of day fires once on the days when the clocks change.
    const zone = timeZone === DEFAULT_TIME_ZONE ? { utcOffset: 0 } : { timezone: timeZone };
    const cron = new Cron(recurrence.cron, { ...zone, fixedTimeRule: 'no-wildcard' });
    return {
      after: (time) => cron.nextRun(new Date(time))?.getTime() ?? null,
      latest: (time) => cron.previousRuns(1, new Date(time + 1))[0]?.getTime() ?? null,
    };
  } catch (error) {
    const problem = messageOf(error).replace(/^CronPattern: /, '');
    throw invalid(`${quoted(schedule)} is not a schedule: ${problem}`, SCHEDULE_HINT);
  }
}
