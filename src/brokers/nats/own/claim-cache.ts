import type { Limit } from '../../../core/broker/limit.js';
import { selectionKey } from '../../../core/filters/selection.js';
import { compilePatterns, type TypeMatcher } from '../../../core/patterns/match.js';
import { LEVELS, type Range } from '../../../core/subscriptions/cursors.js';
import type { Semaphore } from '../../../core/time/semaphore.js';
import { type Scanned, Scanner } from '../wire/scanner.js';
import { letterSubject } from './letter-format.js';
import { PageCache } from './page-cache.js';
import type { SelectionRange } from './selection-ranges.js';
import type { StateStore } from './state-store.js';
import { filterFor } from './subject-filters.js';
import type { StoredState } from './subscription-state.js';
import { type Announcements, WakeupSubject } from './wakeups.js';

/** A shorter stretch is read whole, once for all the workers, rather than finding out which subjects it needs. */
const WORTH_FILTERING = 2000;

/** What the workers of one connection share. */
export interface SharedReaders {
  announcements: Announcements;
  /** The end of the log. */
  recent: PageCache;
  longReads: Semaphore;
}

interface LevelReader extends Range {
  selection: string;
  pages: PageCache;
}

/** What one worker keeps between claims: its readers, and what it has found to hold nothing for it. */
export class ClaimCache {
  readonly wakeup: WakeupSubject;
  private readonly replays: Scanner;
  /** By priority levels. */
  private readonly lanes = new Map<string, LevelReader>();
  private readonly empty = new Map<string, Range & { revision: number }>();
  private readonly stopListening: () => void;
  private wanted: { revision: number; matches: TypeMatcher } | undefined;

  constructor(
    private readonly stateStore: StateStore,
    readonly readers: SharedReaders,
  ) {
    const { store, name, wakeupSubjects: bells } = stateStore;
    this.wakeup = new WakeupSubject(store.client, bells.work);
    this.stopListening = readers.announcements.listen((types) => {
      if (!types || !this.wanted || types.some(this.wanted.matches)) this.wakeup.notify();
    });
    this.replays = new Scanner(store.letters, { filter: letterSubject('queued', name) });
  }

  /** From now on, only events of the sheet's patterns ring the bell. A change of them rings it anyway. */
  watchFor({ revision, definition }: StoredState): void {
    if (this.wanted?.revision !== revision) this.wanted = { revision, matches: compilePatterns(definition.patterns) };
  }

  /** Whether more of the log is still to be read than is read whole. */
  isFarBehind(subState: StoredState, head: number): boolean {
    return head - Math.min(...this.caughtUp(subState)) >= WORTH_FILTERING;
  }

  readReplays(range: Range, limit: Limit): Promise<Scanned> {
    return this.replays.read(range, limit);
  }

  async readLog(span: SelectionRange): Promise<Scanned> {
    const { after, through, selection, levels } = span;
    const key = selectionKey(selection);
    const { recent } = this.readers;
    let lane = this.lanes.get(String(levels));
    // A filter is only known to miss nothing in the range that it was chosen for.
    if (lane?.selection !== key || after < lane.after || after >= lane.through) {
      if (through - after < WORTH_FILTERING || recent.has(after)) return recent.read(span);
      const { log } = this.stateStore.store;
      const filter = await filterFor(log, selection, levels, span);
      const kept = lane?.pages.filter === filter ? lane?.pages : undefined;
      if (!kept) lane?.pages.close();
      lane = { after, through, selection: key, pages: kept ?? new PageCache(log, filter) };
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
  caughtUp({ cursors, revision }: StoredState): number[] {
    return cursors.map((cursor, level) =>
      Math.max(...[[level], LEVELS].map((lane) => this.pastEmpty(String(lane), revision, cursor))),
    );
  }

  noteEmpty(lane: string, revision: number, range: Range): void {
    this.empty.set(lane, { ...range, revision });
  }

  close(): void {
    this.wakeup.stop();
    this.stopListening();
    this.replays.close();
    for (const { pages } of this.lanes.values()) pages.close();
  }
}
