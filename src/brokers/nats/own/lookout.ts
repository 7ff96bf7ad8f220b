import { type Limit, PAGE } from '../../../core/broker/broker.js';
import { selectionKey } from '../../../core/filters/selection.js';
import type { Range } from '../../../core/subscriptions/place.js';
import { type Scanned, Scanner } from '../wire/scanner.js';
import { Bell, LOG_BELL } from './bells.js';
import { filterFor } from './filters.js';
import type { Ledger } from './ledger.js';
import { letterSubject } from './letter-format.js';
import type { Stretch } from './routing.js';

/** A shorter stretch is read whole, rather than finding out which subjects it needs. */
const WORTH_FILTERING = 2000;

/** What one worker keeps between claims: its readers, and what it has found to hold nothing for it. */
export class Lookout {
  readonly bell: Bell;
  private readonly replays: Scanner;
  /** By priority levels. */
  private readonly lanes = new Map<
    string,
    Range & { selection: string; filter: string | undefined; scanner: Scanner }
  >();
  private readonly empty = new Map<string, Range & { revision: number }>();

  constructor(private readonly ledger: Ledger) {
    const { store, name, bells } = ledger;
    this.bell = new Bell(store.link, [LOG_BELL, bells.work]);
    this.replays = new Scanner(store.letters, { filter: letterSubject('queued', name) });
  }

  readReplays(range: Range, limit: Limit): Promise<Scanned> {
    return this.replays.read(range, limit);
  }

  async readLog({ after, through, selection, levels }: Stretch): Promise<Scanned> {
    const { log } = this.ledger.store;
    const key = selectionKey(selection);
    let lane = this.lanes.get(String(levels));
    // A filter is only known to miss nothing in the range that it was chosen for.
    if (!lane || lane.selection !== key || after < lane.after || after >= lane.through) {
      const range = { after, through };
      const filter = through - after < WORTH_FILTERING ? undefined : await filterFor(log, selection, levels, range);
      if (lane?.filter !== filter) lane?.scanner.close();
      lane = {
        ...range,
        selection: key,
        filter,
        scanner: lane && lane.filter === filter ? lane.scanner : new Scanner(log, { filter }),
      };
      this.lanes.set(String(levels), lane);
    }
    return lane.scanner.read(
      { after, through: lane.filter === undefined ? through : Math.min(through, lane.through) },
      PAGE,
    );
  }

  /** Where a cursor can move to without reading anything. */
  pastEmpty(lane: string, revision: number, cursor: number): number {
    const known = this.empty.get(lane);
    return known?.revision === revision && known.after <= cursor ? Math.max(cursor, known.through) : cursor;
  }

  noteEmpty(lane: string, revision: number, range: Range): void {
    this.empty.set(lane, { ...range, revision });
  }

  close(): void {
    this.bell.stop();
    this.replays.close();
    for (const { scanner } of this.lanes.values()) scanner.close();
  }
}
