import type { StreamState } from '@nats-io/jetstream';
import { activePause, type SubscriptionInfo } from '../../../core/broker/subscriptions.js';
import { hasExited } from '../../../core/delivery/process-identity.js';
import { type Backlog, measure, sumOf } from './backlog.js';
import { SILENT_MS } from './delivery.js';
import type { Store } from './layout.js';
import { untaken } from './routing.js';
import { firstUnfinished, leasedItems, type Sheet, trimmedOf } from './sheet.js';
import { ShelfCounter, type Shelves } from './shelves.js';

const MOST_REMEMBERED = 10_000;

/** A backlog as it was counted. */
interface Counted {
  /** Changes when the subscription moves, or the log loses an event. */
  stamp: string;
  head: number;
  backlog: Backlog;
}

/** Describes subscriptions. Of one that has not moved, only the events that have arrived since are counted. */
export class Describer {
  private readonly counted = new Map<string, Counted>();
  private readonly shelves: ShelfCounter;

  constructor(private readonly store: Store) {
    this.shelves = new ShelfCounter(store.letters);
  }

  /** The sheets must have been read first: what has left a sheet is by then among the letters. */
  async describe(sheets: Sheet[]): Promise<SubscriptionInfo[]> {
    const [log, letters] = await Promise.all([this.store.log.info(), this.store.letters.info()]);
    const backlogs = await this.backlogs(sheets, log.state);
    const shelves = await this.shelves.count(sheets, letters.state);
    const firsts = sheets.map((sheet, index) => firstPending(sheet, backlogs[index] as Backlog));
    const untimed = [...new Set(firsts.flatMap((first) => (first && first.time === undefined ? [first.seq] : [])))];
    const times = new Map<number, number | undefined>();
    for await (const message of this.store.log.getEach(untimed.map((seq) => ({ seq }))))
      if (message) times.set(message.seq, message.time);
    return sheets.map((sheet, index) => {
      const first = firsts[index];
      const { queued } = shelves[index] as Shelves;
      return {
        ...countsOf(sheet, backlogs[index] as Backlog, shelves[index] as Shelves),
        oldestPendingAt: (first && (first.time ?? times.get(first.seq))) ?? queued.first?.time ?? null,
        position: String(Math.min(log.state.last_seq, (first?.seq ?? Number.POSITIVE_INFINITY) - 1)),
        dropped: droppedOf(sheet, log.state.first_seq),
      };
    });
  }

  private async backlogs(sheets: Sheet[], state: StreamState): Promise<Backlog[]> {
    const { last_seq: head, messages } = state;
    const stampOf = ({ revision, cursors }: Sheet) => `${revision} ${cursors} ${head - messages}`;
    const earlier = sheets.map((sheet) => {
      const known = this.counted.get(sheet.definition.name);
      return known?.stamp === stampOf(sheet) && known.head <= head ? known : undefined;
    });
    const since = sheets.map((sheet, index) => {
      const cursors = sheet.cursors.map((cursor) => Math.max(cursor, earlier[index]?.head ?? 0));
      return untaken({ ...sheet, cursors }, head);
    });
    const added = await measure(this.store.log, state, since);
    const hasGrown = added.some(({ runsOn }) => runsOn) && (await this.store.log.head()) > head;
    if (this.counted.size >= MOST_REMEMBERED) this.counted.clear();
    return sheets.map((sheet, index) => {
      const backlog = sumOf([earlier[index]?.backlog ?? [], added[index] as Backlog].flat());
      // What arrived during the count would be counted again next time.
      if (!(hasGrown && added[index]?.runsOn))
        this.counted.set(sheet.definition.name, { stamp: stampOf(sheet), head, backlog });
      return backlog;
    });
  }
}

/** The oldest event that is not finished, with its time if that is known. */
function firstPending(sheet: Sheet, { first }: Backlog): { seq: number; time?: number } | undefined {
  const seq = firstUnfinished(sheet);
  return seq < (first?.seq ?? Number.POSITIVE_INFINITY) ? { seq } : first;
}

function droppedOf(sheet: Sheet, firstInLog: number): SubscriptionInfo['dropped'] {
  const trimmed = trimmedOf(sheet, firstInLog);
  return trimmed && { first: String(trimmed.after + 1), last: String(trimmed.through) };
}

function countsOf(sheet: Sheet, inLog: Backlog, shelves: Shelves): Omit<SubscriptionInfo, 'oldestPendingAt'> {
  const { definition, bundles } = sheet;
  const leased = leasedItems(sheet);
  const passed =
    [...leased, ...sheet.waiting].filter(({ letter }) => !letter).length +
    bundles.reduce((sum, { events }) => sum + events, 0);
  const workerList = Object.values(sheet.workers)
    .filter((worker) => worker.seenAt > Date.now() - SILENT_MS && !hasExited(worker))
    .map(({ id, host, pid, startedAt, processSpace }) => ({ id, host, pid, startedAt, processSpace }));
  const pending = inLog.count + passed + Math.max(shelves.queued.count, leased.filter(({ letter }) => letter).length);
  return {
    name: definition.name,
    patterns: definition.patterns,
    definition,
    pause: activePause(sheet.pause),
    // An event is not finished until its records are written.
    pending: Math.max(pending, sheet.outbox?.writes.length ? 1 : 0),
    pendingExact: inLog.exact,
    inFlight: leased.length,
    dead: shelves.dead,
    expired: shelves.expired,
    handled: sheet.handled,
    workers: workerList.length,
    workerList,
  };
}
