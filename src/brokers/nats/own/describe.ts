import { activePause, type SubscriptionInfo } from '../../../core/broker/subscriptions.js';
import { hasExited } from '../../../core/delivery/process-identity.js';
import { resolveSettings } from '../../../core/subscriptions/settings.js';
import { type Backlog, measure } from './backlog.js';
import { SILENT_MS } from './delivery.js';
import type { Store } from './layout.js';
import { letterSubject } from './letter-format.js';
import { untaken } from './routing.js';
import { firstUnfinished, leasedItems, type Sheet, trimmedOf } from './sheet.js';

const MOST_REMEMBERED = 5000;

interface Shelved {
  count: number;
  /** When the oldest was stored. */
  since: number | undefined;
}

/** Describes subscriptions. A count is asked of the server again only once its stream has changed. */
export class Describer {
  private readonly remembered = new Map<string, { stamp: string; value: unknown }>();

  constructor(private readonly store: Store) {}

  /** The sheets must have been read first: what has left a sheet is by then among the letters. */
  async describe(sheets: Sheet[]): Promise<SubscriptionInfo[]> {
    const [log, letters] = await Promise.all([this.store.log.info(), this.store.letters.info()]);
    const stampOf = ({ last_seq, messages }: typeof log.state) => `${last_seq} ${messages}`;
    const infos: SubscriptionInfo[] = [];
    for (const sheet of sheets) {
      const { name } = sheet.definition;
      const head = log.state.last_seq;
      const inLog = await this.recall(
        `log ${name}`,
        `${stampOf(log.state)} ${sheet.revision} ${sheet.cursors}`,
        async () => {
          const { first, ...backlog } = await measure(this.store.log, untaken(sheet, head), head);
          return { ...backlog, first: first && { seq: first.seq, time: first.time } };
        },
      );
      const shelves = letters.state.messages === 0 ? undefined : await this.shelves(sheet, stampOf(letters.state));
      const trimmed = trimmedOf(sheet, log.state.first_seq);
      const details = trimmed && {
        warning: `stream EVT dropped events at positions ${trimmed.after + 1} to ${trimmed.through} before this subscription had read them; a seek clears this`,
      };
      infos.push({ ...(await this.combine(sheet, head, inLog, shelves)), details });
    }
    return infos;
  }

  private async shelves(
    { definition }: Sheet,
    stamp: string,
  ): Promise<{ queued: Shelved; dead: Shelved; expired: number }> {
    const { letters } = this.store;
    const { name, layers } = definition;
    const count = (shelf: 'queued' | 'dead') =>
      this.recall(`${shelf} ${name}`, stamp, async (): Promise<Shelved> => {
        const filter = letterSubject(shelf, name);
        const first = await letters.next(0, filter);
        return { count: first ? await letters.count(filter, { after: first.seq - 1 }) : 0, since: first?.time };
      });
    const queued = await count('queued');
    const dead = await count('dead');
    const expiredBy = Date.now() - resolveSettings(layers).dlqRetentionMs;
    if (dead.since === undefined || dead.since > expiredBy) return { queued, dead, expired: 0 };
    const after = await letters.before(expiredBy + 1);
    const fresh = await this.recall(`fresh ${name}`, `${stamp} ${after}`, () =>
      letters.count(letterSubject('dead', name), { after }),
    );
    return { queued, dead: { ...dead, count: fresh }, expired: Math.max(0, dead.count - fresh) };
  }

  private async combine(
    sheet: Sheet,
    head: number,
    inLog: Backlog,
    shelves: Awaited<ReturnType<Describer['shelves']>> | undefined,
  ): Promise<SubscriptionInfo> {
    const { definition, bundles } = sheet;
    const leased = leasedItems(sheet);
    const passed =
      [...leased, ...sheet.waiting].filter(({ letter }) => !letter).length +
      bundles.reduce((sum, { events }) => sum + events, 0);
    const unfinished = firstUnfinished(sheet);
    const first = Math.min(unfinished, inLog.first?.seq ?? Number.POSITIVE_INFINITY);
    const oldest = first === unfinished && passed > 0 ? await this.store.log.get(first) : inLog.first;
    const workerList = Object.values(sheet.workers)
      .filter((worker) => worker.seenAt > Date.now() - SILENT_MS && !hasExited(worker))
      .map(({ id, host, pid, startedAt, processSpace }) => ({ id, host, pid, startedAt, processSpace }));
    const pending =
      inLog.count + passed + Math.max(shelves?.queued.count ?? 0, leased.filter(({ letter }) => letter).length);
    return {
      name: definition.name,
      patterns: definition.patterns,
      definition,
      pause: activePause(sheet.pause),
      // An event is not finished until its records are written.
      pending: Math.max(pending, sheet.outbox?.writes.length ? 1 : 0),
      pendingExact: inLog.exact,
      inFlight: leased.length,
      dead: shelves?.dead.count ?? 0,
      expired: shelves?.expired ?? 0,
      handled: sheet.handled,
      oldestPendingAt: oldest?.time ?? shelves?.queued.since ?? null,
      workers: workerList.length,
      workerList,
      position: String(Math.min(head, first - 1)),
    };
  }

  private async recall<Value>(key: string, stamp: string, find: () => Promise<Value>): Promise<Value> {
    const known = this.remembered.get(key);
    if (known?.stamp === stamp) return known.value as Value;
    const value = await find();
    if (this.remembered.size >= MOST_REMEMBERED) this.remembered.clear();
    this.remembered.set(key, { stamp, value });
    return value;
  }
}
