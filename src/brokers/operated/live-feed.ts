import type { Limit } from '../../core/broker/broker.js';
import type { Page } from '../../core/broker/log.js';
import { EventLines } from '../../core/events/event-lines.js';
import type { ForeignMessage } from '../../core/events/foreign.js';
import { StoredEvent } from '../../core/events/stored-event.js';
import { sleep, Wakeup } from '../../core/time/waiting.js';

/** The most that waits for a slow reader. */
const BACKLOG: Limit = { count: 500_000, bytes: 128 * 1024 * 1024 };
/** After a page, events gather for this long, so that a flood is not printed a few events at a time. */
const GATHER_MS = 4;

/** Events that arrive whether or not anyone reads them. Past the backlog the oldest are dropped, and counted. */
export class LiveFeed {
  private readonly full: Page[] = [];
  private readonly filling = new EventLines();
  private times: number[] = [];
  private readonly waiting = { count: 0, bytes: 0 };
  private arrived = 0;
  private dropped = 0;
  private readonly notices = new Set<string>();
  private failure: { error: unknown } | undefined;
  private readonly wakeup = new Wakeup();

  constructor(
    private readonly limit: Limit,
    private readonly query: { meta?: boolean | undefined; until?: number | undefined },
    private readonly backlog = BACKLOG,
  ) {}

  push(event: StoredEvent | ForeignMessage): void {
    if (this.query.until !== undefined && Date.now() > this.query.until) return;
    if (this.query.meta) this.times.push(Date.now());
    if (event instanceof StoredEvent) this.filling.addEvent(event);
    else this.filling.addMessage(event);
    if (this.filling.count >= this.limit.count || this.filling.length >= this.limit.bytes) this.seal();
    this.wakeup.wake();
  }

  tell(notice: string): void {
    this.notices.add(notice);
    this.wakeup.wake();
  }

  /** The pages end with this error, after what has already arrived. */
  fail(error: unknown): void {
    this.failure = { error };
    this.wakeup.wake();
  }

  async *pages(signal: AbortSignal): AsyncGenerator<Page> {
    const { until = Number.POSITIVE_INFINITY } = this.query;
    while (!signal.aborted) {
      if (this.full.length === 0 && (this.filling.count > 0 || this.notices.size > 0)) this.seal();
      const page = this.shift();
      if (page) {
        if (this.dropped > 0)
          this.notices.add(
            `${this.dropped.toLocaleString('en-US')} events were dropped from this tail, which fell behind.`,
          );
        const notice = [...this.notices].join(' ') || undefined;
        this.dropped = 0;
        this.notices.clear();
        yield { ...page, notice };
        if (this.full.length === 0) await sleep(GATHER_MS, signal);
      } else if (this.failure) throw this.failure.error;
      else if (Date.now() > until) return;
      else await this.wakeup.wait(signal, until - Date.now() + 1);
    }
  }

  private seal(): void {
    const before = this.arrived;
    const { count } = this.filling;
    const lines = this.filling.take();
    const meta = this.times.map((receivedAt, index) => ({ position: `live-${before + index + 1}`, receivedAt }));
    this.arrived += count;
    this.full.push({ lines, count, last: `live-${this.arrived}`, meta: this.query.meta ? meta : undefined });
    this.times = [];
    this.waiting.count += count;
    this.waiting.bytes += lines.length;
    while (this.full.length > 1 && (this.waiting.count > this.backlog.count || this.waiting.bytes > this.backlog.bytes))
      this.dropped += (this.shift() as Page).count;
  }

  private shift(): Page | undefined {
    const page = this.full.shift();
    this.waiting.count -= page?.count ?? 0;
    this.waiting.bytes -= page?.lines.length ?? 0;
    return page;
  }
}
