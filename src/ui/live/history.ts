import { type Broker, partOf } from '../../core/broker/broker.js';
import { PAGE } from '../../core/broker/limit.js';
import type { Meta, Page, Position, ReadQuery, Start } from '../../core/broker/log.js';
import { eventsOf, type StoredEvent } from '../../core/events/stored-event.js';
import { FieldWatch } from '../../core/filters/fields.js';
import type { EventTest } from '../../core/filters/filter.js';
import { compileSelection } from '../../core/filters/selection.js';

export interface Row {
  event: StoredEvent;
  meta: Meta;
}

export interface EventQuery {
  patterns: string[];
  where?: string | undefined;
  /** Text to look for anywhere in the event's JSON, ignoring case. */
  search?: string | undefined;
}

const MOST = { rows: 2000, bytes: 16 * 1024 * 1024 };
export const ROWS_A_STEP = 200;
/** How far back each successive search starts on a broker that cannot read backward, before trying the whole log. */
const LOOK_BACKS_MS = [10_000, 600_000, 86_400_000];

/** Returns a predicate for the query, if one is needed. `matched` means the broker already filtered by pattern. */
function testOf(
  { patterns, where, search }: EventQuery,
  matched: boolean | undefined,
  filter?: EventTest,
): EventTest | undefined {
  const selects = compileSelection({ patterns: matched ? [] : patterns, where }, filter);
  const text = search?.toLowerCase();
  if (!text) return selects;
  return (event) => selects?.(event) !== false && event.json.toLowerCase().includes(text);
}

/** Returns a page's matching rows. Filtered rows are copied, so that a few do not keep the whole page in memory. */
export function rowsOf({ lines, meta, last, matched }: Page, query: EventQuery, filter?: EventTest): Row[] {
  const rows = eventsOf(lines).map((event, index) => ({
    event,
    meta: meta?.[index] ?? { position: last, receivedAt: Date.now() },
  }));
  const test = testOf(query, matched, filter);
  const kept = test ? rows.filter(({ event }) => test(event)) : rows;
  return kept.length === rows.length ? rows : kept.map((row) => ({ ...row, event: row.event.detach() }));
}

const bytesOf = (rows: Row[]) => rows.reduce((bytes, { event }) => bytes + event.end - event.start, 0);

export function bounded(rows: Row[], keep: 'oldest' | 'newest'): Row[] {
  let count = 0;
  for (let bytes = 0; count < Math.min(rows.length, MOST.rows) && bytes < MOST.bytes; count++) {
    const { start, end } = (rows.at(keep === 'oldest' ? count : -1 - count) as Row).event;
    bytes += end - start;
  }
  return keep === 'oldest' ? rows.slice(0, count) : rows.slice(rows.length - count);
}

/** Pages through a stored log, a screenful or so at a time. */
export class History {
  /** Notes the fields that the filter names and that the events read so far lack. */
  readonly fields: FieldWatch | undefined;

  constructor(
    private readonly broker: Broker,
    private readonly query: EventQuery,
    private readonly signal: AbortSignal,
  ) {
    this.fields = query.where === undefined ? undefined : new FieldWatch(query.where);
  }

  async from(start: Start): Promise<Row[]> {
    for await (const page of await this.read({ start })) {
      const rows = rowsOf(page, this.query, this.fields?.test);
      if (rows.length > 0) return rows.slice(0, ROWS_A_STEP);
    }
    return [];
  }

  /** Returns the newest matching events up to and including `through`. `time` is when that position was written. */
  async through(through: Position, time: number): Promise<Row[]> {
    const backward = this.broker.traits.readsBackward;
    const starts = backward ? [] : LOOK_BACKS_MS.map((lookBackMs) => ({ time: time - lookBackMs }));
    let rows: Row[] = [];
    for (const start of [...starts, 'beginning' as const]) {
      rows = [];
      for await (const page of await this.read({ start, through, backward })) {
        const found = rowsOf(page, this.query, this.fields?.test);
        rows = bounded((backward ? [...found, ...rows] : [...rows, ...found]).slice(-ROWS_A_STEP), 'newest');
        if (backward && (rows.length >= ROWS_A_STEP || bytesOf(rows) >= MOST.bytes)) break;
      }
      if (rows.length >= ROWS_A_STEP / 2 || bytesOf(rows) >= MOST.bytes) break;
    }
    return rows;
  }

  private read(range: Pick<ReadQuery, 'start' | 'through' | 'backward'>): Promise<AsyncIterable<Page>> {
    const query = { ...range, patterns: this.query.patterns, follow: false, meta: true };
    return partOf(this.broker, 'reader', 'read events').open(query, PAGE, this.signal);
  }
}
