import { type Records, scanRecords } from '../broker/records.js';
import { buildEvent } from '../events/build.js';
import type { PreparedEvent } from '../events/prepare.js';
import { isoTime } from '../time/instants.js';

export const SCHEDULE_SPACE = 'schedules';
/** Written after each change of a schedule, so that an idle scheduler reads one record and not all of them. */
export const CHANGE_RECORD = { space: 'settings', key: 'schedules-changed' };
export const TICK_TYPE = 'evt.schedule.tick';
const TICK_SOURCE = '/evt/schedules';

export interface Schedule {
  name: string;
  /** Cron or a phrase, as it was written. */
  schedule: string;
  timeZone: string;
  /** Of the event that each tick publishes. */
  type: string;
  /** JSON text. Without it the data is a Tick. */
  data?: string | undefined;
  /** One from `code` has a handler, in the subscription of the same name. */
  origin: 'command' | 'file' | 'code';
}

export interface Tick {
  /** The schedule's name. */
  schedule: string;
  /** ISO 8601. After missed ticks, the latest of them. */
  scheduledAt: string;
}

export interface ScheduleState extends Schedule {
  /** In the past when a tick is overdue; null when there will be no more. */
  nextAt: number | null;
  lastAt: number | null;
  /** Whether the tick at `lastAt` is claimed, and may not have been published yet. */
  owed?: boolean | undefined;
}

export interface StoredSchedule {
  state: ScheduleState;
  revision: number;
}

export async function readSchedules(records: Records): Promise<StoredSchedule[]> {
  const all: StoredSchedule[] = [];
  for await (const { value, revision } of scanRecords(records, SCHEDULE_SPACE))
    all.push({ state: JSON.parse(value), revision });
  return all;
}

export async function readSchedule(records: Records, name: string): Promise<StoredSchedule | undefined> {
  const stored = await records.get(SCHEDULE_SPACE, name);
  return stored && { state: JSON.parse(stored.value), revision: stored.revision };
}

/** False when someone else has changed it since `revision`. */
export function writeSchedule(records: Records, state: ScheduleState, revision: number): Promise<boolean> {
  return records.write({ space: SCHEDULE_SPACE, key: state.name, value: JSON.stringify(state), ifRevision: revision });
}

/** The same tick is the same event whoever makes it, so the broker stores it once. */
export function tickEvent({ name, type, data, origin }: Schedule, time: number): PreparedEvent {
  const tick: Tick = { schedule: name, scheduledAt: isoTime(time) };
  return buildEvent({
    type,
    id: `${name}@${tick.scheduledAt}`,
    source: TICK_SOURCE,
    subject: name,
    time: tick.scheduledAt,
    target: origin === 'code' ? name : undefined,
    payload: { json: data ?? JSON.stringify(tick) },
  });
}
