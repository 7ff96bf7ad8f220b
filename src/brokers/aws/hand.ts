import { Spool } from '../../core/dead-letters/spool.js';
import { EvtError } from '../../core/errors.js';
import { forEachItem } from './clients.js';
import { pack, unpack } from './letter.js';
import { MESSAGES_A_REQUEST, type Queue, type Received, type Refusal, totalOf } from './queue.js';

/** The shortest time for which a message is hidden, and so how long a crash keeps a small queue's letters from others. */
export const HOLD_SECONDS = 5;
/** Below the 120,000 messages that SQS lets a queue have in flight. */
export const MOST_HELD = 100_000;
/** A cautious guess at the pace of receiving, so that the first message stays hidden until the last is seen. */
const MESSAGES_A_SECOND = 100;
const MOST_RECEIVERS = 8;
const RENEW_MS = 1500;

interface Held {
  page: number;
  handle: string;
  sentAt: number;
  /** By `performance.now()`. Later than this, the handle may be an old one, and deleting with it may do nothing. */
  until: number;
}

/**
 * The messages of one queue that this process has received and keeps hidden. SQS hands out messages in no order and
 * cannot fetch one by id, so reaching one means holding those that come before it. Bodies wait on disk.
 */
export class Hand {
  readonly held = new Map<string, Held>();
  private readonly spool = new Spool();
  /** A search that came up short has read the whole queue, so it also answers for the next few. */
  private lastMiss = { sawAll: true, until: 0 };

  constructor(readonly queue: Queue) {}

  message(id: string): Received {
    return unpack(this.spool.at((this.held.get(id) as Held).page));
  }

  /** Receives until it has the wanted messages, or all. False when others hide some that it waited for in vain. */
  async gather(wanted: string[] | undefined, signal?: AbortSignal): Promise<boolean> {
    const seen = new Set(this.stillHidden());
    let expected = totalOf(await this.queue.measure());
    // A queue that keeps filling must not keep this running.
    const most = Math.min(MOST_HELD, 2 * expected + 100);
    const hideSeconds = HOLD_SECONDS + Math.floor(expected / MESSAGES_A_SECOND);
    let lastNewAt = performance.now();
    while (!signal?.aborted && !wanted?.every((id) => seen.has(id))) {
      if (seen.size >= most) return expected <= MOST_HELD;
      const before = seen.size;
      const missing = expected - before;
      const receivers = Math.max(1, Math.min(MOST_RECEIVERS, Math.floor(missing / MESSAGES_A_REQUEST)));
      await forEachItem(Array.from({ length: receivers }), async () => {
        const until = performance.now() + hideSeconds * 1000;
        // Only a long poll asks all of SQS's servers.
        for (const message of await this.queue.receive({ hideSeconds, waitSeconds: missing > 0 || wanted ? 1 : 0 })) {
          this.keep(message, until);
          seen.add(message.MessageId);
        }
      });
      if (seen.size > before) lastNewAt = performance.now();
      else if (missing <= 0) break;
      else if (performance.now() - lastNewAt > (HOLD_SECONDS + 1) * 1000) return false;
      else expected = totalOf(await this.queue.measure());
    }
    return true;
  }

  /** Makes sure that these messages are there and hidden from others, and keeps them so while `work` runs. */
  async withSecured<Result>(
    ids: string[],
    work: (secured: string[], othersHideSome: boolean) => Promise<Result>,
  ): Promise<Result> {
    const isSafe = (id: string) => this.isHidden(id);
    await this.renew(ids.filter(isSafe));
    const isKnownAbsent = (id: string) => !this.held.has(id) && performance.now() < this.lastMiss.until;
    if (!ids.every((id) => isSafe(id) || isKnownAbsent(id))) {
      const sawAll = await this.gather(ids);
      if (!ids.every(isSafe)) this.lastMiss = { sawAll, until: performance.now() + HOLD_SECONDS * 1000 };
    }
    const secured = ids.filter(isSafe);
    await this.renew(secured);
    const renewing = setInterval(() => this.renew(secured).catch(() => undefined), RENEW_MS);
    try {
      return await work(secured.filter(isSafe), !this.lastMiss.sawAll);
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

  /** Hands everything back. The copies can still be read. A failure only delays that until the holds run out. */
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

  /** Extends the holds that would soon run out. */
  private async renew(ids: string[]): Promise<void> {
    const now = performance.now();
    const due = ids.filter((id) => (this.held.get(id)?.until ?? Number.POSITIVE_INFINITY) < now + 2.5 * RENEW_MS);
    const refusals = await this.queue.hide(this.handlesOf(due), HOLD_SECONDS);
    for (const [index, id] of due.entries()) {
      const held = this.held.get(id);
      if (held) held.until = refusals[index] === undefined ? now + HOLD_SECONDS * 1000 : 0;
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
