import { type Limit, PAGE } from '../../../core/broker/broker.js';
import { selectionKey } from '../../../core/filters/selection.js';
import { LEVELS, type Range } from '../../../core/subscriptions/place.js';
import { type Scanned, Scanner } from '../wire/scanner.js';
import { Bell, LOG_BELL } from './bells.js';
import { filterFor } from './filters.js';
import type { Ledger } from './ledger.js';
import { letterSubject } from './letter-format.js';
import type { Stretch } from './routing.js';
import type { Sheet } from './sheet.js';

/** A shorter stretch is read whole, rather than finding out which subjects it needs. */
const WORTH_FILTERING = 2000;

const KEPT: Limit = { count: 64, bytes: 6 * 1024 * 1024 };

interface Lane extends Range {
  selection: string;
  filter: string | undefined;
  scanner: Scanner;
  /** The latest that were read. */
  pages: (Scanned & { after: number; bytes: number })[];
}

/** What one worker keeps between claims: its readers, and what it has found to hold nothing for it. */
export class Lookout {
  readonly bell: Bell;
  private readonly replays: Scanner;
  /** By priority levels. */
  private readonly lanes = new Map<string, Lane>();
  private readonly empty = new Map<string, Range & { revision: number }>();

  constructor(private readonly ledger: Ledger) {
    const { store, name, bells } = ledger;
    this.bell = new Bell(store.link, [LOG_BELL, bells.work]);
    this.replays = new Scanner(store.letters, { filter: letterSubject('queued', name) });
  }

  readReplays(range: Range, limit: Limit): Promise<Scanned> {
    return this.replays.read(range, limit);
  }

  /** A claim that loses its compare-and-set reads the same pages again, and has to be quicker the second time. */
  async readLog(stretch: Stretch): Promise<Scanned> {
    const { after } = stretch;
    const lane = await this.laneFor(stretch);
    const through = lane.filter === undefined ? stretch.through : Math.min(stretch.through, lane.through);
    const known = lane.pages.find((page) => page.after <= after && after < page.reached);
    if (known) {
      const messages = known.messages.filter(({ seq }) => seq > after && seq <= through);
      return { messages, reached: Math.min(known.reached, through) };
    }
    const page = await lane.scanner.read({ after, through }, PAGE);
    lane.pages.push({ ...page, after, bytes: page.messages.reduce((sum, { size }) => sum + size, 0) });
    while (lane.pages.length > KEPT.count || lane.pages.reduce((sum, { bytes }) => sum + bytes, 0) > KEPT.bytes)
      lane.pages.shift();
    return page;
  }

  /** A filter is only known to miss nothing in the range that it was chosen for. */
  private async laneFor({ after, through, selection, levels }: Stretch): Promise<Lane> {
    const { log } = this.ledger.store;
    const key = selectionKey(selection);
    const old = this.lanes.get(String(levels));
    if (old?.selection === key && after >= old.after && after < old.through) return old;
    const range = { after, through };
    const filter = through - after < WORTH_FILTERING ? undefined : await filterFor(log, selection, levels, range);
    const isSame = old !== undefined && old.filter === filter;
    if (!isSame) old?.scanner.close();
    const lane = {
      ...(isSame ? old : { filter, scanner: new Scanner(log, { filter }), pages: [] }),
      ...range,
      selection: key,
    };
    this.lanes.set(String(levels), lane);
    return lane;
  }

  /** Where a cursor can move to without reading anything. */
  pastEmpty(lane: string, revision: number, cursor: number): number {
    const known = this.empty.get(lane);
    return known?.revision === revision && known.after <= cursor ? Math.max(cursor, known.through) : cursor;
  }

  /** A claim that finds nothing stores nothing, so the heartbeat carries the cursors past what it has read. */
  catchUp(sheet: Sheet): void {
    const { cursors, revision } = sheet;
    sheet.cursors = cursors.map((cursor, level) =>
      Math.max(...[[level], LEVELS].map((lane) => this.pastEmpty(String(lane), revision, cursor))),
    );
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
