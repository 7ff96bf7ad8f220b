// Ticks are folded when they are delivered, so that a slow subscription does not cost the others their ticks.
import type { Broker } from '../broker/broker.js';
import type { Definition } from '../broker/subscriptions.js';
import type { Attempt, Handler } from '../delivery/attempt.js';
import { StoredEvent } from '../events/stored-event.js';
import { resolveSettings } from '../subscriptions/settings.js';
import { readSchedule, TICK_SOURCE, tickId } from './schedule.js';
import { timetableOf } from './timetable.js';

const SOURCE_BYTES = Buffer.from(TICK_SOURCE);
/** The most events to read when looking for a tick by its id, which events of other sources may share. */
const MAX_FOUND = 10;

interface ScheduledTick {
  schedule: string;
  time: number;
}

function tickOf(event: StoredEvent): ScheduledTick | undefined {
  if (event.text('source') !== TICK_SOURCE) return undefined;
  const [schedule, time] = [event.text('subject'), Date.parse(event.text('time') ?? '')];
  return schedule && time && event.id === tickId(schedule, time) ? { schedule, time } : undefined;
}

/** Returns the time of a later tick that is due for this subscription too, and can therefore replace `tick`. */
async function laterTick({ records, tracking }: Broker, { name, layers }: Definition, tick: ScheduledTick) {
  const state = records && (await readSchedule(records, tick.schedule))?.state;
  if (!tracking || !state?.lastAt || state.catchUp) return undefined;
  const { delayMs } = resolveSettings(layers);
  const dueUntil = delayMs > 0 ? Math.min(state.lastAt, Date.now() - delayMs) : state.lastAt;
  if (dueUntil <= tick.time) return undefined;
  // The tick before the newest is a candidate too, as the newest may be delayed or not published yet.
  const ids = [dueUntil, timetableOf(state).latest(dueUntil - 1) ?? 0]
    .filter((time) => time > tick.time)
    .map((time) => tickId(tick.schedule, time));
  for (const { json, position } of (await tracking.find('id', ids, MAX_FOUND)).reverse()) {
    const later = tickOf(StoredEvent.of(json));
    const [journey] = later ? await tracking.journeys([position]) : [];
    const status = journey?.handled.find(({ subscription }) => subscription === name);
    if (status && ['pending', 'running', 'passed'].includes(status.state)) return later?.time;
  }
  return undefined;
}

/** Wraps a handler so that, of the ticks of one schedule that are waiting for it, it gets only the latest. */
export function foldingTicks(broker: Broker, definition: () => Definition, handler: Handler): Handler {
  /** For each schedule, the tick that replaces skipped ones. It always runs, so a lagging worker still runs some. */
  const replacements = new Map<string, number>();
  let searched: { lease: object; hasTicks: boolean } | undefined;

  async function isReplaced(tick: ScheduledTick): Promise<boolean> {
    // If the broker cannot say whether a later tick waits, this one runs.
    const time =
      replacements.get(tick.schedule) ?? (await laterTick(broker, definition(), tick).catch(() => undefined));
    const isSkipped = time !== undefined && tick.time < time;
    if (isSkipped) replacements.set(tick.schedule, time);
    else replacements.delete(tick.schedule);
    return isSkipped;
  }

  function foldableTick({ lease, stored, note }: Attempt): ScheduledTick | undefined {
    // One search of a whole lease costs less than reading the source of each of its events.
    if (searched?.lease !== lease) searched = { lease, hasTicks: stored.bytes.includes(SOURCE_BYTES) };
    // A projector's result must not depend on its speed. A tick that was begun is finished, or becomes a dead letter.
    if (!searched.hasTicks || definition().role === 'projector') return undefined;
    return note?.failures?.length || note?.suspect || note?.replay ? undefined : tickOf(stored);
  }

  return (attempt) => {
    const tick = foldableTick(attempt);
    if (!tick) return handler(attempt);
    return isReplaced(tick).then((isSkipped) => (isSkipped || attempt.signal.aborted ? undefined : handler(attempt)));
  };
}
