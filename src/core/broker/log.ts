import type { PreparedEvent } from '../events/prepare.js';
import type { Limit } from './limit.js';

/** A place in a broker's log. Opaque, and never reused. */
export type Position = string;

/** `after` leaves that position out and `at` takes it in. `time` is the first event that arrived then or later. */
export type Start = 'beginning' | 'end' | { after: Position } | { at: Position } | { time: number };

/** What the broker knows about an event. */
export interface Meta {
  position: Position;
  receivedAt: number;
  streamVersion?: number | undefined;
}

export interface Page {
  /** Valid, compact CloudEvents JSON, oldest first, each followed by a newline. May be empty. */
  lines: Buffer;
  count: number;
  /** Where to carry on from: `{ after: last }`. */
  last: Position;
  /** One for each line, when the query asks for it. */
  meta?: Meta[] | undefined;
  /** Set when every line is known to fit the query's patterns, stream and category. Otherwise core checks. */
  matched?: boolean | undefined;
  /** Set when every line is known to fit the query's stream and category, as the links in a stream of links do. */
  scoped?: boolean | undefined;
  /** Something that the reader must be told, such as a gap or a number of dropped events. */
  notice?: string | undefined;
}

export interface ReadQuery {
  patterns: string[];
  stream?: string | undefined;
  category?: string | undefined;
  start: Start;
  /** The last position to read. */
  through?: Position | undefined;
  /** The latest arrival time to read. A following read ends once it has passed. */
  until?: number | undefined;
  /** Otherwise the read ends at what was the end when it opened. */
  follow: boolean;
  /** Newest page first. Needs `traits.readsBackward`, and does not follow. */
  backward?: boolean | undefined;
  meta?: boolean | undefined;
}

/** What rates are averaged over. */
export const RATE_WINDOW_MS = 60_000;

export interface TypeSummary {
  type: string;
  count: number | null;
  /** Over the last minute. */
  perSecond: number | null;
  lastAt: number | null;
}

export interface Reader {
  /** Resolves once nothing can be missed. The pages end, without an error, when the signal aborts. */
  open(query: ReadQuery, limit: Limit, signal: AbortSignal): Promise<AsyncIterable<Page>>;
  /** The position of the newest event, or the one before the first. */
  head?(): Promise<Position>;
  types?(): Promise<TypeSummary[]>;
  /** For hints and completion, where that is quicker than `types`. It may leave out old ones. */
  typeNames?(): Promise<string[]>;
  /** Events a second over the last minute, where that is quicker to tell than by adding up the types. */
  rate?(): Promise<number>;
}

/** The version of a stream's last event, `none` for a stream that must be new, or `exists`. */
export type ExpectedVersion = number | 'none' | 'exists';

export interface AppendResult {
  /** For a duplicate, the position of the original. */
  position: Position;
  duplicate: boolean;
  streamVersion?: number | undefined;
}

export interface Writer {
  /**
   * Resolves once every event is stored. `expected` is for events of one stream, which then go in all together or,
   * with a `conflict` error whose facts hold `actualVersion`, not at all. Where other events went in before an
   * error, its `facts.batch` is `{ published, duplicates, unconfirmed }`.
   */
  append(events: PreparedEvent[], expected?: ExpectedVersion): Promise<AppendResult[]>;
}

export interface StreamSummary {
  name: string;
  /** Of its last event; the first is 0. */
  version: number;
  lastAt: number | null;
}

export interface Streams {
  /** In name order. */
  list(query: { category?: string | undefined; after?: string | undefined }, count: number): Promise<StreamSummary[]>;
  get(name: string): Promise<StreamSummary | undefined>;
}
