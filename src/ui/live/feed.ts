import { type Broker, partOf, sideEffectsOf } from '../../core/broker/broker.js';
import { PAGE } from '../../core/broker/limit.js';
import type { Position } from '../../core/broker/log.js';
import { isKind, messageOf } from '../../core/errors.js';
import { tail } from '../../core/reading/tail.js';
import { sleep } from '../../core/time/waiting.js';
import { bounded, type EventQuery, History, type Row, rowsOf } from './history.js';

const RETRY_MS = 1000;
const NOTICE_MS = 5 * 60_000;
/** A trickle is gathered for this long, as many small reads cost more than one large one. */
const GATHER_MS = 25;

/** The newest events of one query, in a bounded ring. */
export class Feed {
  rows: Row[] = [];
  /** How many have arrived since it began. */
  arrived = 0;
  state: 'starting' | 'searching' | 'live' | 'on-request' = 'starting';
  /** What tailing does to this broker. Such a feed starts only on request. */
  sideEffects: string | undefined;
  error: unknown;
  /** Undefined where the broker keeps no log to page through. */
  history: History | undefined;
  private readonly stopper = new AbortController();
  private said: { text: string; at: number } | undefined;
  private position: Position | undefined;

  constructor(
    private readonly broker: Broker,
    readonly selection: EventQuery,
    private readonly changed: () => void,
  ) {}

  /** What the broker has lately had to say, such as how many events it dropped. */
  get notice(): string | undefined {
    return this.said && Date.now() - this.said.at < NOTICE_MS ? this.said.text : undefined;
  }

  /** Reads until it is stopped, and carries on from its place after a failure. */
  async run(approved = false): Promise<void> {
    const { signal } = this.stopper;
    this.state = 'starting';
    while (!signal.aborted) {
      try {
        partOf(this.broker, 'reader', 'read events');
        this.sideEffects = await sideEffectsOf(this.broker, 'tail');
        if (this.sideEffects === undefined || approved) await this.follow(signal);
      } catch (error) {
        this.error = error;
      }
      const isFinal = isKind(this.error, 'unsupported') || isKind(this.error, 'invalid');
      this.changed();
      if (isFinal || this.sideEffects !== undefined) break;
      await sleep(RETRY_MS, signal);
    }
    this.state = 'on-request';
  }

  stop(): void {
    this.stopper.abort();
  }

  private async follow(signal: AbortSignal): Promise<void> {
    const { broker, selection } = this;
    const head = this.position ?? (await broker.reader?.head?.());
    const start = head === undefined ? 'end' : { after: head };
    const pages = await tail(
      broker,
      { patterns: selection.patterns, where: selection.where, start, meta: true },
      signal,
    );
    this.error = undefined;
    this.state = 'live';
    this.position = head;
    if (head !== undefined && !this.history) void this.recall(head, signal);
    this.changed();
    for await (const page of pages) {
      const rows = rowsOf(page, { patterns: [], search: selection.search });
      if (head !== undefined) this.position = page.last;
      if (page.notice) this.said = { text: page.notice, at: Date.now() };
      this.arrived += rows.length;
      this.rows = bounded(this.rows.concat(rows), 'newest');
      if (rows.length > 0 || page.notice) this.changed();
      if (page.count < PAGE.count / 2 && page.lines.length < PAGE.bytes / 2) await sleep(GATHER_MS, signal);
    }
  }

  /** New events are shown while this looks back, which for a rare filter can take long. */
  private async recall(head: Position, signal: AbortSignal): Promise<void> {
    this.history = new History(this.broker, this.selection, signal);
    this.state = 'searching';
    try {
      const earlier = await this.history.through(head, Date.now());
      // Once the ring has dropped a row, what came before it no longer joins on.
      if (this.rows.length === this.arrived) this.rows = bounded(earlier.concat(this.rows), 'newest');
    } catch (error) {
      this.said = { text: `Earlier events could not be read: ${messageOf(error)}`, at: Date.now() };
    }
    if (this.state === 'searching') this.state = 'live';
    this.changed();
  }
}
