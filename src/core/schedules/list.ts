import { type Broker, partOf } from '../broker/broker.js';
import { liveSchedulers, mayFire } from './presence.js';
import { readSchedules, type Schedule } from './schedule.js';

export interface ScheduleInfo extends Schedule {
  /** The next tick. It is in the past when one is overdue, and null when there will be no more. */
  nextAt: number | null;
  lastAt: number | null;
  /** Whether anything is running to fire it. */
  running: boolean;
}

/** In name order. */
export async function listSchedules(broker: Broker, now = Date.now()): Promise<ScheduleInfo[]> {
  const records = partOf(broker, 'records', 'keep schedules');
  const [schedules, schedulers] = await Promise.all([readSchedules(records), liveSchedulers(records, now)]);
  return schedules.map(({ state: { owed, ...state } }) => ({
    ...state,
    running: schedulers.some(({ handles }) => mayFire(state, handles)),
  }));
}
