import type { Limit } from '../../../core/broker/broker.js';
import { selectionKey } from '../../../core/filters/selection.js';
import { compilePatterns, type TypeMatcher } from '../../../core/patterns/match.js';
import { LEVELS, type Range } from '../../../core/subscriptions/place.js';
import type { Turnstile } from '../../../core/time/turnstile.js';
import { type Scanned, Scanner } from '../wire/scanner.js';
import { type Announcements, Bell } from './bells.js';
import { filterFor } from './filters.js';
import type { Ledger } from './ledger.js';
import { letterSubject } from './letter-format.js';
import { Pages } from './pages.js';
import type { Stretch } from './routing.js';
import type { Sheet } from './sheet.js';

/** A shorter stretch is read whole, once for all the workers, rather than finding out which subjects it needs. */
const WORTH_FILTERING = 2000;

/** What the workers of one connection share. */
export interface Commons {
  announcements: Announcements;
  /** The end of the log. */
  recent: Pages;
  longReads: Turnstile;
}

interface Lane extends Range {
  selection: string;
  pages: Pages;
}

/** What one worker keeps between claims: its readers, and what it has found to hold nothing for it. */
export class Lookout {
  readonly bell: Bell;
  private readonly replays: Scanner;
  /** By priority levels. */
  private readonly lanes = new Map<string, Lane>();
  private readonly empty = new Map<string, Range & { revision: number }>();
  private readonly stopListening: () => void;
  private wanted: { revision: number; matches: TypeMatcher } | undefined;

  constructor(
    private readonly ledger: Ledger,
    readonly commons: Commons,
  ) {
    const { store, name, bells } = ledger;
    this.bell = new Bell(store.link, bells.work);
    this.stopListening = commons.announcements.listen((types) => {
      if (!types || !this.wanted || types.some(this.wanted.matches)) this.bell.ring();
    });
    this.replays = new Scanner(store.letters, { filter: letterSubject('queued', name) });
  }

  /** From now on, only events of the sheet's patterns ring the bell. A change of them rings it anyway. */
  watchFor({ revision, definition }: Sheet): void {
    if (this.wanted?.revision !== revision) this.wanted = { revision, matches: compilePatterns(definition.patterns) };
  }

  /** Whether more of the log is still to be read than is read whole. */
  isFarBehind(sheet: Sheet, head: number): boolean {
    return head - Math.min(...this.caughtUp(sheet)) >= WORTH_FILTERING;
  }

  readReplays(range: Range, limit: Limit): Promise<Scanned> {
    return this.replays.read(range, limit);
  }

  async readLog(stretch: Stretch): Promise<Scanned> {
    const { after, through, selection, levels } = stretch;
    const key = selectionKey(selection);
    const { recent } = this.commons;
    let lane = this.lanes.get(String(levels));
    // A filter is only known to miss nothing in the range that it was chosen for.
    if (lane?.selection !== key || after < lane.after || after >= lane.through) {
      if (through - after < WORTH_FILTERING || recent.has(after)) return recent.read(stretch);
      const { log } = this.ledger.store;
      const filter = await filterFor(log, selection, levels, stretch);
      const kept = lane?.pages.filter === filter ? lane?.pages : undefined;
      if (!kept) lane?.pages.close();
      lane = { after, through, selection: key, pages: kept ?? new Pages(log, filter) };
      this.lanes.set(String(levels), lane);
    }
    return lane.pages.read({
      after,
      through: lane.pages.filter === undefined ? through : Math.min(through, lane.through),
    });
  }

  /** Where a cursor can move to without reading anything. */
  pastEmpty(lane: string, revision: number, cursor: number): number {
    const known = this.empty.get(lane);
    return known?.revision === revision && known.after <= cursor ? Math.max(cursor, known.through) : cursor;
  }

  /** A claim that finds nothing stores nothing, so the heartbeat carries the cursors past what it has read. */
  caughtUp({ cursors, revision }: Sheet): number[] {
    return cursors.map((cursor, level) =>
      Math.max(...[[level], LEVELS].map((lane) => this.pastEmpty(String(lane), revision, cursor))),
    );
  }

  noteEmpty(lane: string, revision: number, range: Range): void {
    this.empty.set(lane, { ...range, revision });
  }

  close(): void {
    this.bell.stop();
    this.stopListening();
    this.replays.close();
    for (const { pages } of this.lanes.values()) pages.close();
  }
}
