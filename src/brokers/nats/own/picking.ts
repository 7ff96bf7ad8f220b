import type { Limit } from '../../../core/broker/broker.js';
import type { DeliveryNote, Failure } from '../../../core/broker/delivery.js';
import { NORMAL_LEVEL } from '../../../core/events/priority.js';
import { StoredEvent } from '../../../core/events/stored-event.js';
import { LEVELS, lanesOf } from '../../../core/subscriptions/place.js';
import type { Settings } from '../../../core/subscriptions/settings.js';
import type { Message } from '../wire/message.js';
import { GETS_AT_ONCE } from '../wire/stream.js';
import { type Ending, storeEndings } from './burial.js';
import { besideOf, storedEvent } from './entries.js';
import type { Store } from './layout.js';
import type { Draft } from './ledger.js';
import { positionOf, readLetter, withEvents } from './letter-format.js';
import type { Lookout } from './lookout.js';
import { levelOfEvent, stretchesOf } from './routing.js';
import type { Item, Sheet } from './sheet.js';
import { dueItems, heldUntil, nextDue } from './waiting.js';

/** One claim looks at no more of the log than this, however little of it is wanted. */
const MOST_EXAMINED = 8000;
/** The longer a claim takes, the likelier it is that another process changes the sheet first. */
const MOST_MS = 50;
/** A cursor that has only unwanted events before it is stored again once it can move this far. */
const WORTH_STORING = 2000;

export interface Chooser {
  store: Store;
  lookout: Lookout;
  settings: Settings;
  /** Stands for what the worker accepts. */
  mark: string;
  limit: Limit;
  /** The last messages of the log and of the letters. */
  heads: { log: number; letters: number };
}

/** Chooses the next lease's events, and takes them off a draft of the sheet. */
export class Picking {
  readonly slots: (Item | number)[] = [];
  readonly events: StoredEvent[] = [];
  readonly notes: Record<number, DeliveryNote> = {};
  /** Whether the sheet is worth storing. */
  changes = false;
  /** When there will be more to look at. */
  wakeAt = Number.POSITIVE_INFINITY;
  private readonly now = Date.now();
  private readonly deadline = performance.now() + MOST_MS;
  private bytes = 0;
  private examined = 0;

  constructor(
    private readonly chooser: Chooser,
    private readonly draft: Draft,
    private readonly sheet: Sheet,
  ) {}

  async pick(): Promise<void> {
    const { sheet, now } = this;
    const { settings, mark, limit, heads } = this.chooser;
    if (settings.ordered && heldUntil(sheet) > now) return this.wake(heldUntil(sheet));
    const due = await dueItems(this.draft, sheet, settings, { mark, now, count: limit.count });
    this.wake(nextDue(sheet, now));
    await this.takeWaiting(due.filter(({ letter }) => letter));
    await this.takeReplays();
    const events = due.filter(({ letter }) => !letter);
    if (settings.strategy === 'priority') {
      for (const level of LEVELS) {
        await this.takeWaiting(events.filter((item) => (item.level ?? NORMAL_LEVEL) === level));
        await this.takeLog([level], heads.log);
      }
      return;
    }
    await this.takeWaiting(events);
    // After a spell under the priority strategy the cursors differ. The one furthest behind goes first.
    for (let isCaughtUp = true; isCaughtUp; ) {
      const [lane, next] = lanesOf(sheet.cursors);
      isCaughtUp = (await this.takeLog(lane?.levels ?? LEVELS, next?.cursor ?? heads.log)) && next !== undefined;
    }
  }

  private get isSpent(): boolean {
    return this.examined >= MOST_EXAMINED || (this.slots.length > 0 && performance.now() > this.deadline);
  }

  private get room(): number {
    const { count, bytes } = this.chooser.limit;
    return this.bytes >= bytes || this.isSpent ? 0 : count - this.slots.length;
  }

  private wake(time: number): void {
    this.wakeAt = Math.min(this.wakeAt, time);
  }

  private add(slot: Item | number, event: StoredEvent, note?: DeliveryNote): void {
    if (note) this.notes[this.slots.length] = note;
    this.slots.push(slot);
    this.events.push(event);
    this.bytes += event.end - event.start;
    this.changes = true;
  }

  private async takeWaiting(items: Item[]): Promise<void> {
    const { store, settings } = this.chooser;
    const taken = new Set<Item>();
    const gone: Ending[] = [];
    for (let at = 0; at < items.length && this.room > 0; at += GETS_AT_ONCE) {
      const some = items.slice(at, at + Math.min(this.room, GETS_AT_ONCE));
      const failed = some.flatMap(({ failures }) => failures ?? []);
      const [messages, histories] = await Promise.all([
        (some[0]?.letter ? store.letters : store.log).getAll(
          some.map(({ letter, position }) => ({ seq: letter ?? position })),
        ),
        this.draft.fetch<Failure[]>(failed),
      ]);
      for (const [index, item] of some.entries()) {
        if (this.room === 0) break;
        const { dueAt: _, retrying: __, ...slot } = item;
        const message = messages[index];
        const note = { failures: histories[failed.indexOf(item.failures ?? 0)], suspect: item.suspect };
        taken.add(item);
        this.changes = true;
        // A letter that has left the queue was finished by a worker that died before it could say so.
        if (item.letter) message && (await this.addReplay(slot, message, note));
        else if (message) this.add(slot, storedEvent(message), { ...note, ...noteOf(message) });
        else gone.push(goneFromLog(slot, note.failures));
      }
    }
    if (taken.size > 0) this.sheet.waiting = this.sheet.waiting.filter((item) => !taken.has(item));
    if (settings.dlq !== 'off') await storeEndings(store, this.sheet.definition.name, settings, gone);
  }

  private async takeReplays(): Promise<void> {
    const { sheet } = this;
    const { lookout, heads, limit } = this.chooser;
    const start = sheet.replayCursor;
    const added = this.slots.length;
    let after = lookout.pastEmpty('replays', sheet.revision, start);
    while (after < heads.letters && this.room > 0) {
      const { messages, reached } = await lookout.readReplays(
        { after, through: heads.letters },
        { ...limit, count: this.room },
      );
      for (const message of messages) {
        if (this.room === 0) break;
        await this.addReplay({ position: 0, letter: message.seq }, message, {});
        after = message.seq;
      }
      if (after >= (messages.at(-1)?.seq ?? 0)) after = reached;
    }
    if (this.slots.length === added) lookout.noteEmpty('replays', sheet.revision, { after: start, through: after });
    sheet.replayCursor = after;
  }

  private async addReplay(item: Item, message: Message, note: DeliveryNote): Promise<void> {
    const { store, settings } = this.chooser;
    const letter = readLetter(message);
    await withEvents(store, [letter]);
    const slot = { ...item, position: positionOf(letter) };
    if (letter.json !== undefined) return this.add(slot, StoredEvent.of(letter.json), { ...note, replay: true });
    await storeEndings(store, this.sheet.definition.name, settings, [goneFromLog(slot, note.failures)]);
    this.changes = true;
  }

  /** False if it stopped short of `through`. */
  private async takeLog(levels: number[], through: number): Promise<boolean> {
    const { sheet, now } = this;
    const { store, lookout, settings } = this.chooser;
    const start = sheet.cursors[levels[0] as number] as number;
    let reached = lookout.pastEmpty(String(levels), sheet.revision, start);
    let found = false;
    if (settings.delayMs > 0 && reached < through) {
      // While even the next event is held back, the server need not search for a wanted one.
      const dueAt = ((await store.log.next(reached))?.time ?? 0) + settings.delayMs;
      if (dueAt > now) {
        this.wake(dueAt);
        return false;
      }
    }
    reading: for (const stretch of stretchesOf(sheet, levels, { after: reached, through })) {
      while (reached < stretch.through) {
        if (this.room === 0) break reading;
        const page = await lookout.readLog({ ...stretch, after: reached });
        for (const message of page.messages) {
          if (this.room === 0) break reading;
          // A subscription's own delay holds its cursor back, and puts nothing on the sheet.
          if (settings.delayMs > 0 && message.time + settings.delayMs > now) {
            this.wake(message.time + settings.delayMs);
            break reading;
          }
          this.examined++;
          reached = message.seq;
          const event = storedEvent(message);
          if (!stretch.includes(event)) continue;
          found = true;
          this.takeEvent(message, event);
        }
        reached = page.reached;
      }
    }
    if (!found) lookout.noteEmpty(String(levels), sheet.revision, { after: start, through: reached });
    for (const level of levels) sheet.cursors[level] = reached;
    this.changes ||= found || reached - start >= WORTH_STORING;
    if (this.isSpent) this.wake(now);
    return reached >= through;
  }

  private takeEvent(message: Message, event: StoredEvent): void {
    const level = levelOfEvent(event);
    const item = { position: message.seq, level: level === NORMAL_LEVEL ? undefined : level };
    const dueAt = message.time + (besideOf(message).delayMs ?? Number.NEGATIVE_INFINITY);
    if (dueAt <= this.now) return this.add(level === NORMAL_LEVEL ? message.seq : item, event, noteOf(message));
    this.sheet.waiting.push({ ...item, dueAt });
    this.wake(dueAt);
  }
}

function noteOf(message: Message): DeliveryNote | undefined {
  const { depth, wantsReply } = besideOf(message);
  return depth || wantsReply ? { depth, wantsReply } : undefined;
}

/** An event that the stream's limits removed while it waited is not passed over in silence. */
function goneFromLog(item: Item, failures: Failure[] = []): Ending {
  const failure = { at: Date.now(), error: 'The event was removed from the stream before it was handled' };
  return { item, failures: [...failures, failure], resolved: false };
}
