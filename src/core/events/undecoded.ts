import { CLOSE_ARRAY, CLOSE_OBJECT, QUOTE } from '../json/characters.js';
import { ABSENT, eventLocator } from '../json/navigate.js';
import type { StoredEvent } from './stored-event.js';

/** The attribute that says why an event's body could not be decoded. */
export const UNDECODED_MARK = 'evtundecoded';

const UNKNOWN_BYTES = 'bytes of an unknown format';
const PLAIN_TEXT = 'text that is not JSON with fields';
const locateData = eventLocator(['data']);

/** How far a reader looks into events: not at their data, at the data as a whole, or at its fields. */
export type DataUse = 'none' | 'whole' | 'fields';

/** Counts the events whose data a reader needed and could not see, so that they never pass for "no match". */
export class UnreadBodies {
  count = 0;
  isPaused = false;
  /** Whether text counts as unread. It does for a foreign message, but an event's own data may well be a string. */
  countsText = false;
  private hasUnknownFormat = false;
  private firstReason: string | undefined;
  private reported = 0;

  constructor(private readonly use: DataUse) {}

  /** Counts the event if its data cannot be read, and marks it so that a filter knows nothing about its data. */
  note(event: StoredEvent): void {
    // Only data can be an object or a list, so an event that ends in one has readable data, unless it is marked.
    const last = event.bytes[event.end - 2];
    if ((last === CLOSE_OBJECT || last === CLOSE_ARRAY) && !event.mayBeUndecoded) return;
    const reason = (event.mayBeUndecoded ? event.text(UNDECODED_MARK) : undefined) ?? this.whyUnread(event);
    if (reason === undefined) return;
    event.isUnread = true;
    if (this.isPaused) return;
    this.count++;
    this.firstReason ??= reason;
    this.hasUnknownFormat ||= reason === UNKNOWN_BYTES || reason === PLAIN_TEXT;
  }

  /** Returns a sentence about the count, unless it has not grown since the last call. `what` names the reader. */
  take(what: string): string[] {
    if (this.count === this.reported) return [];
    this.reported = this.count;
    const bodies = this.count === 1 ? '1 body' : `${this.count.toLocaleString('en-US')} bodies`;
    return [
      `${what} met ${bodies} that it could not read (${this.count === 1 ? '' : 'the first: '}${this.firstReason}).` +
        (this.hasUnknownFormat ? ' Name the format with --decode or --registry.' : ''),
    ];
  }

  private whyUnread(event: StoredEvent): string | undefined {
    if (this.use === 'none') return undefined;
    const at = locateData(event.bytes, event.start);
    if (at === ABSENT) return event.attribute('data_base64') ? UNKNOWN_BYTES : undefined;
    return this.countsText && this.use === 'fields' && event.bytes[at] === QUOTE ? PLAIN_TEXT : undefined;
  }
}
