import { CLOSE_ARRAY, CLOSE_OBJECT, QUOTE } from '../json/characters.js';
import { ABSENT, eventLocator } from '../json/navigate.js';
import type { StoredEvent } from './stored-event.js';

/** The attribute that says why an event's body could not be decoded. */
export const UNDECODED_MARK = 'evtundecoded';

const locateData = eventLocator(['data']);

/** How far a reader looks into events: not at their data, at the data as a whole, or at its fields. */
export type DataUse = 'none' | 'whole' | 'fields';

/** Counts the events whose data a reader needed and could not see, so that they never pass for "no match". */
export class UnreadBodies {
  count = 0;
  isPaused = false;
  private firstReason: string | undefined;
  private reported = 0;

  constructor(private readonly use: DataUse) {}

  note(event: StoredEvent): void {
    // Only data can be an object or a list, so an event that ends in one has readable data, unless it is marked.
    const last = event.bytes[event.end - 2];
    if ((last === CLOSE_OBJECT || last === CLOSE_ARRAY) && !event.mayBeUndecoded) return;
    if (this.isPaused) return;
    const reason = (event.mayBeUndecoded ? event.text(UNDECODED_MARK) : undefined) ?? this.whyUnread(event);
    if (reason === undefined) return;
    this.count++;
    this.firstReason ??= reason;
  }

  /** Returns a sentence about the count, unless it has not grown since the last call. `what` names the reader. */
  take(what: string): string[] {
    if (this.count === this.reported) return [];
    this.reported = this.count;
    const bodies = this.count === 1 ? '1 body' : `${this.count.toLocaleString('en-US')} bodies`;
    return [
      `${what} met ${bodies} that it could not read (${this.count === 1 ? '' : 'the first: '}${this.firstReason}). ` +
        'Name the format with --decode or --registry.',
    ];
  }

  private whyUnread(event: StoredEvent): string | undefined {
    if (this.use === 'none') return undefined;
    const at = locateData(event.bytes, event.start);
    if (at === ABSENT) return event.attribute('data_base64') ? 'bytes of an unknown format' : undefined;
    return this.use === 'fields' && event.bytes[at] === QUOTE ? 'text that is not JSON with fields' : undefined;
  }
}
