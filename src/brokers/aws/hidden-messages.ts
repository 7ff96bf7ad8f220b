import { Spool } from '../../core/dead-letters/spool.js';
import { EvtError } from '../../core/errors.js';
import { forEachItem } from './clients.js';
import { pack, unpack } from './letter.js';
import { MESSAGES_A_REQUEST, type Queue, type Received, type Refusal, totalOf } from './queue.js';

/** The shortest visibility timeout, which is also how long a small queue's letters stay hidden after a crash. */
export const HOLD_SECONDS = 5;
/** The most messages hidden at once. SQS allows 120,000 in-flight messages per queue. */
export const MAX_HELD = 100_000;
/** A cautious estimate of the receive rate, so that the first message stays hidden until the last is received. */
const MESSAGES_A_SECOND = 100;
const MAX_RECEIVERS = 8;
const RENEW_MS = 1500;
/** A search stops at twice SQS's count plus this many messages, so it ends even on a queue that keeps filling. */
const UNCOUNTED_ALLOWANCE = 1000;

interface Held {
  page: number;
  handle: string;
  sentAt: number;
  /** When the visibility timeout ends, by `performance.now()`. After that, a delete with the handle may do nothing. */
  until: number;
}

/**
 * The messages of one queue that this process has received and keeps hidden. SQS delivers in no order and cannot fetch
 * by id, so finding one message means hiding every message received before it. Bodies are spooled to disk.
 */
export class HiddenMessages {
  readonly held = new Map<string, Held>();
  private readonly spool = new Spool();
  /** Whether the last search either found what it wanted or saw as many messages as SQS counts. */
  sawAll = true;
  /** A failed search has read the whole queue, so until this time a message that it did not find counts as absent. */
  private searchedUntil = 0;

  constructor(readonly queue: Queue) {}

  message(id: string): Received {
    return unpack(this.spool.at((this.held.get(id) as Held).page));
  }

  /** Receives the wanted messages, or else all. SQS's count can lag, so only an empty poll proves that none remain. */
  async gather(wanted: string[] | undefined, signal?: AbortSignal): Promise<void> {
    const seen = new Set(this.stillHidden());
    let expected = totalOf(await this.queue.measure());
    const most = Math.min(MAX_HELD, 2 * expected + UNCOUNTED_ALLOWANCE);
    const hideSeconds = HOLD_SECONDS + Math.floor(expected / MESSAGES_A_SECOND);
    let lastNewAt = performance.now();
    this.sawAll = false;
    while (!signal?.aborted && !wanted?.every((id) => seen.has(id))) {
      if (seen.size >= most) return;
      // Renewal keeps messages hidden however slowly SQS answers. A visible message would only be received again.
      await this.renew(this.stillHidden(), RENEW_MS * 1.5, hideSeconds);
      const before = seen.size;
      const missing = expected - before;
      const receivers = Math.max(1, Math.min(MAX_RECEIVERS, Math.floor(missing / MESSAGES_A_REQUEST)));
      let received = 0;
      await forEachItem(Array.from({ length: receivers }), async () => {
        const until = performance.now() + hideSeconds * 1000;
        for (const message of await this.queue.receive({ hideSeconds, waitSeconds: 1 })) {
          this.keep(message, until);
          seen.add(message.MessageId);
          received++;
        }
      });
      if (seen.size > before) lastNewAt = performance.now();
      else if (received === 0 && missing <= 0) break;
      else if (performance.now() - lastNewAt > (HOLD_SECONDS + 1) * 1000) return;
      else expected = totalOf(await this.queue.measure());
    }
    this.sawAll = true;
  }

  /** Finds and hides the messages, and renews their visibility timeout while `work` runs on those that were found. */
  async whileHidden<Result>(ids: string[], work: (secured: string[]) => Promise<Result>): Promise<Result> {
    const isSafe = (id: string) => this.isHidden(id);
    await this.renew(ids.filter(isSafe));
    const isKnownAbsent = (id: string) => !this.held.has(id) && performance.now() < this.searchedUntil;
    if (!ids.every((id) => isSafe(id) || isKnownAbsent(id))) {
      await this.gather(ids);
      if (!ids.every(isSafe)) this.searchedUntil = performance.now() + HOLD_SECONDS * 1000;
    }
    const secured = ids.filter(isSafe);
    await this.renew(secured);
    const renewing = setInterval(() => this.renew(secured).catch(() => undefined), RENEW_MS);
    try {
      return await work(secured.filter(isSafe));
    } finally {
      clearInterval(renewing);
    }
  }

  async delete(ids: string[]): Promise<Refusal[]> {
    const lapsed = ids.filter((id) => !this.isHidden(id));
    if (lapsed.length > 0) await this.gather(lapsed);
    const current = ids.filter((id) => this.isHidden(id));
    const refusals = await this.queue.delete(this.handlesOf(current));
    const outcomes = new Map(current.map((id, index) => [id, refusals[index]]));
    for (const [id, refusal] of outcomes) if (refusal === undefined) this.held.delete(id);
    return ids.map((id) => (outcomes.has(id) ? outcomes.get(id) : 'another reader has it now'));
  }

  /** Makes all messages visible, at worst when their timeout ends. The spooled copies stay readable. */
  async release(): Promise<void> {
    const hidden = this.stillHidden();
    for (const held of this.held.values()) held.until = 0;
    await this.queue.hide(this.handlesOf(hidden), 0).catch((error: unknown) => {
      if (!(error instanceof EvtError)) throw error;
    });
  }

  async close(): Promise<void> {
    await this.release();
    this.spool.close();
  }

  private keep(message: Received, until: number): void {
    const { MessageId, ReceiptHandle, Attributes } = message;
    const page = this.held.get(MessageId)?.page ?? this.spool.add(pack({ ...message, ReceiptHandle: '' }));
    this.held.set(MessageId, { page, handle: ReceiptHandle, sentAt: Number(Attributes?.SentTimestamp), until });
  }

  /** Extends the visibility timeouts that end within `withinMs`. */
  private async renew(ids: string[], withinMs = 2.5 * RENEW_MS, seconds = HOLD_SECONDS): Promise<void> {
    const now = performance.now();
    const due = ids.filter((id) => (this.held.get(id)?.until ?? Number.POSITIVE_INFINITY) < now + withinMs);
    const refusals = await this.queue.hide(this.handlesOf(due), seconds);
    for (const [index, id] of due.entries()) {
      const held = this.held.get(id);
      if (held) held.until = refusals[index] === undefined ? now + seconds * 1000 : 0;
    }
  }

  private isHidden(id: string): boolean {
    return (this.held.get(id)?.until ?? 0) > performance.now();
  }

  private stillHidden(): string[] {
    return [...this.held.keys()].filter((id) => this.isHidden(id));
  }

  private handlesOf(ids: string[]): string[] {
    return ids.map((id) => (this.held.get(id) as Held).handle);
  }
}
