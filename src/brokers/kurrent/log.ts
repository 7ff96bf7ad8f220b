import type { Limit } from '../../core/broker/limit.js';
import { EvtError } from '../../core/errors.js';
import type { Connection } from './connection.js';
import { type Entry, EVERYTHING, firstEntry, type Read, type Recorded, readEntries } from './grpc-calls.js';
import { comparePositions, type LogPosition, NO_POSITION } from './position.js';

/** Identifies an entry: by its revision in a stream, or by its position in `$all`. */
export type Mark = Pick<Recorded, 'place' | 'revision'>;

/** Reads `$all`, a category or one stream through one interface, hiding how their start positions differ. */
export class Log {
  constructor(
    private readonly connection: Connection,
    private readonly scope: { stream?: string | undefined; category?: string | undefined },
    private readonly limit?: Limit,
    private readonly signal?: AbortSignal,
  ) {}

  compare(a: Mark, b: Mark): number {
    return this.scope.stream === undefined ? comparePositions(a.place, b.place) : a.revision - b.revision;
  }

  /** Returns the last entry of the stream or of `$all`, ignoring the category. */
  async head(): Promise<Recorded | undefined> {
    return (await firstEntry(this.connection, { stream: this.scope.stream, from: 'end', backward: true } as Read))?.own;
  }

  /** Returns the mark of the last entry at or before a position. */
  async markAt(place: LogPosition): Promise<Mark | undefined> {
    if (place.commit < 0n) return undefined;
    if (this.scope.stream === undefined) return { place, revision: 0 };
    return this.lastWhere((own) => {
      if (own.place.commit !== NO_POSITION) return comparePositions(own.place, place) <= 0;
      throw new EvtError('unsupported', 'This server gives no positions for the events of a stream', {
        hint: 'That needs version 22.10. Use --since, or read the stream from the beginning.',
      });
    });
  }

  /** Finds the last entry that passes `test` by reading back from the end, as the server has no index of times. */
  async lastWhere(test: (own: Recorded) => boolean): Promise<Mark | undefined> {
    for await (const entries of this.read('end', { backward: true, count: EVERYTHING })) {
      const found = entries.find(({ own }) => test(own));
      if (found) return found.own;
    }
    return undefined;
  }

  /** Reads the entries that exist now, starting with `from` itself. */
  forward(from: Mark | undefined): AsyncIterable<Entry[]> {
    return this.read(from ?? 'start', { count: EVERYTHING });
  }

  /** Reads newest first, starting with `from` itself. */
  async *backward(from: Mark): AsyncGenerator<Entry[]> {
    // A backward read of `$all` skips the entry at its start position, so that entry is fetched separately.
    if (this.scope.stream === undefined) {
      const entry = await firstEntry(this.connection, { from: from.place });
      if (entry && this.compare(entry.own, from) === 0) yield [entry];
    }
    yield* this.read(from, { backward: true, count: EVERYTHING });
  }

  subscribe(after: Mark | undefined): AsyncIterable<Entry[]> {
    return this.read(after ?? 'start', {});
  }

  private read(from: Mark | 'start' | 'end', options: Pick<Read, 'backward' | 'count'>): AsyncIterable<Entry[]> {
    const { stream, category } = this.scope;
    // A category is filtered by stream prefix, because many servers do not run the $by_category projection.
    const filter = category === undefined ? ('no-system-events' as const) : { streamPrefix: category };
    const read: Read =
      stream === undefined
        ? { ...options, filter, from: typeof from === 'string' ? from : from.place }
        : { ...options, stream, from: typeof from === 'string' ? from : from.revision };
    return readEntries(this.connection, read, this.limit, this.signal);
  }
}
