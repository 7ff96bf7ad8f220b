import { type Broker, partOf } from '../broker/broker.js';
import type { Records } from '../broker/records.js';
import { EvtError, isKind } from '../errors.js';
import { publish } from '../publishing/publish.js';
import { mayFire } from './presence.js';
import {
  readSchedule,
  readSchedules,
  type ScheduleState,
  type StoredSchedule,
  tickEvent,
  writeSchedule,
} from './schedule.js';
import { timetableOf } from './timetable.js';

/** Schedules that are due together share commits, this many at a time. */
const AT_ONCE = 200;

export interface Firing {
  now: number;
  /** The schedules whose handlers this process has. */
  handles: readonly string[];
  onProblem(error: unknown): void;
}

/**
 * Fires what is due, and gives the time at which to look again.
 *
 *   due -> claimed (owed) -> published -> cleared
 *
 * One compare-and-set decides the tick, so that racing schedulers cannot disagree on it. Whoever finds a tick owed
 * publishes it, so a crash loses none, and the event's id makes a repeat a duplicate.
 */
export async function fireDue(broker: Broker, firing: Firing): Promise<number> {
  const all = await readSchedules(partOf(broker, 'records', 'keep schedules'));
  const mine = all.filter(({ state }) => mayFire(state, firing.handles));
  let wakeAt = Number.POSITIVE_INFINITY;
  for (let at = 0; at < mine.length; at += AT_ONCE) {
    const times = mine.slice(at, at + AT_ONCE).map((stored) =>
      fire(broker, stored, firing).catch((error: unknown) => {
        firing.onProblem(error);
        return isKind(error, 'denied') ? Number.POSITIVE_INFINITY : firing.now;
      }),
    );
    wakeAt = Math.min(wakeAt, ...(await Promise.all(times)));
  }
  return wakeAt;
}

async function fire(broker: Broker, first: StoredSchedule, { now, onProblem }: Firing): Promise<number> {
  const records = partOf(broker, 'records', 'keep schedules');
  for (let stored: StoredSchedule | undefined = first; stored; stored = await readSchedule(records, first.state.name)) {
    const { state, revision } = stored;
    if (state.owed) {
      await publish(broker, [tickEvent(state, state.lastAt as number)]).catch((error: unknown) => {
        // Trying again would only be refused again, and would hold up every later tick.
        if (!isKind(error, 'invalid') || !error.facts?.failedRules) throw error;
        onProblem(new EvtError('invalid', `Schedule ${state.name} skipped a tick: ${error.message}`, error));
      });
      if ((await advance(records, { ...state, owed: undefined }, revision)) === 'denied') break;
    } else if (state.nextAt !== null && state.nextAt <= now) {
      const timetable = timetableOf(state.schedule, state.timeZone);
      const lastAt = Math.max(state.nextAt, timetable.latest(now) ?? 0);
      const claimed = { ...state, lastAt, nextAt: timetable.after(now), owed: true };
      const won = await advance(records, claimed, revision);
      if (won === 'denied') break;
      // The winner publishes. The others look again shortly, in case it dies first.
      if (!won) return now;
    } else return state.nextAt ?? Number.POSITIVE_INFINITY;
  }
  return Number.POSITIVE_INFINITY;
}

/** A consume key of `evt serve` may move only schedules with a handler. The server fires the rest, so that is no fault. */
function advance(records: Records, state: ScheduleState, revision: number): Promise<boolean | 'denied'> {
  return writeSchedule(records, state, revision).catch((error: unknown) =>
    isKind(error, 'denied') && state.origin !== 'code' ? 'denied' : Promise.reject(error),
  );
}
