import { type Limit, PAGE } from '../../../core/broker/limit.js';
import type { Range } from '../../../core/subscriptions/cursors.js';
import { sleep } from '../../../core/time/waiting.js';
import type { Message } from './message.js';
import { type Pulled, pull, type ReadConsumer } from './pull.js';
import { GETS_AT_ONCE, type Stream } from './stream.js';
import { subjectMatches } from './subjects.js';

/** Reading past this many unwanted messages is quicker than starting another consumer. */
const MOST_PASSED = 4000;
/** Fewer messages than this are looked up. On a cluster, every server has to hear of a new consumer. */
const WORTH_A_CONSUMER = { server: 64, cluster: 1000 };
const LAG_MS = 20;
/** How often a stream that is followed without a consumer is asked for its end. */
const POLL_MS = 100;

export interface Scanned {
  messages: Message[];
  /** Every matching message up to here has been given. */
  reached: number;
}

export interface ScanOptions {
  filter?: string | undefined;
  /** Bodies may be left out. */
  headersOnly?: boolean;
  /** For streams on which a consumer is refused, or would decide what is kept. */
  lookupsOnly?: boolean;
}

/**
 * Reads a stream by ranges of sequence numbers, and changes nothing in it. Short ranges are looked up; long ones come
 * through a consumer, whose last delivery is kept for the next read. One read at a time.
 */
export class Scanner {
  private tap: ReadConsumer | undefined;
  private ahead: Promise<Pulled> | undefined;
  /** `held` has every matching message past `heldAfter`, as far as `heldThrough`, which is where the tap is. */
  private held: Message[] = [];
  private heldAfter = 0;
  private heldThrough = 0;
  private readonly release = async () => this.close();

  constructor(
    private readonly stream: Stream,
    private readonly options: ScanOptions = {},
  ) {}

  /** The next messages of a range that the stream has reached. It may give none and still move on. */
  async read({ after, through }: Range, limit: Limit = PAGE): Promise<Scanned> {
    if (after >= through) return { messages: [], reached: after };
    this.moveTo(after);
    if (this.held.length === 0 && this.tap && !this.mayHang) await this.fillPast(after, through);
    if (this.held.length === 0) {
      if (through - after <= GETS_AT_ONCE) return within(await this.lookUp(after, through), limit);
      const first = await this.stream.next(after, this.options.filter);
      if (!first || first.seq > through) return this.nothingUpTo(after, through);
      const isLong = through - first.seq > WORTH_A_CONSUMER[this.stream.client.clustered ? 'cluster' : 'server'];
      if (isLong && (!this.tap || this.mayHang) && (await this.mayUseConsumer())) await this.fillPast(after, through);
      if (this.held.length === 0)
        return within(await this.lookUp(first.seq - 1, Math.min(through, first.seq + GETS_AT_ONCE - 1)), limit);
    }
    const beyond = this.held.findIndex(({ seq }, index) => seq > through || index > limit.count);
    const messages = beyond === -1 ? this.held : this.held.slice(0, beyond);
    const isWhole = (this.held[beyond]?.seq ?? 0) > through;
    return within({ messages, reached: isWhole ? through : (messages.at(-1) as Message).seq }, limit);
  }

  /** The next messages, however new. With none there it waits a while for one. */
  async follow(after: number, limit: Limit, waitMs: number, signal: AbortSignal): Promise<Scanned> {
    if (!(await this.mayUseConsumer())) {
      const head = await this.stream.head();
      if (head <= after) await sleep(Math.min(waitMs, POLL_MS), signal);
      return this.read({ after, through: head }, limit);
    }
    this.moveTo(after);
    if (this.held.length === 0 && !(await this.fill(after, 0))) await this.fill(after, waitMs, signal);
    return within({ messages: this.held, reached: this.held.at(-1)?.seq ?? after }, limit);
  }

  close(): void {
    if (this.tap) this.stream.deleteReader(this.tap.name);
    this.stream.client.cleanups.delete(this.release);
    this.tap = undefined;
    this.ahead = undefined;
  }

  /** A 2.9 server that has miscounted a filter's messages leaves a pull unanswered when there are none. So ask first. */
  private get mayHang(): boolean {
    return this.options.filter !== undefined && this.tap?.isDry === true && !this.ahead;
  }

  private async mayUseConsumer(): Promise<boolean> {
    return this.tap !== undefined || (!this.options.lookupsOnly && (await this.stream.hasSpareConsumers()));
  }

  private moveTo(after: number): void {
    if (after < this.heldAfter || after > this.heldThrough + MOST_PASSED) {
      this.close();
      this.held = [];
    }
    const kept = this.held.findIndex(({ seq }) => seq > after);
    if (kept !== 0) this.held = kept === -1 ? [] : this.held.slice(kept);
    this.heldAfter = after;
  }

  private async fillPast(after: number, through: number): Promise<void> {
    while ((await this.fill(after, 0)) && this.held.length === 0 && !this.mayHang);
    // The server sends the next messages while these are used.
    if (this.tap && this.held.length > 0 && this.heldThrough < through && !this.mayHang) {
      this.ahead = pull(this.stream, this.tap, 0);
      this.ahead.catch(() => undefined);
    }
  }

  /** Gives whether anything came. */
  private async fill(after: number, waitMs: number, signal?: AbortSignal): Promise<boolean> {
    if (!this.tap) {
      const { name } = await this.stream.createReader(this.options.filter, after, this.options.headersOnly);
      this.tap = { name, delivered: 0 };
      this.heldThrough = after;
      this.stream.client.cleanups.add(this.release);
    }
    const { tap, ahead } = this;
    this.ahead = undefined;
    let { messages, ending } = await (ahead ?? pull(this.stream, tap, waitMs, signal));
    if (ending === 'unheard' && tap.delivered === 0) {
      await sleep(5 * LAG_MS, signal);
      ({ messages, ending } = await pull(this.stream, tap, waitMs, signal));
    }
    const spoilt = ending !== 'whole';
    if (spoilt) this.close();
    this.held = (messages[0]?.seq ?? 0) > after ? messages : messages.filter(({ seq }) => seq > after);
    this.heldThrough = messages.at(-1)?.seq ?? this.heldThrough;
    if (spoilt && messages.length === 0) await sleep(LAG_MS, signal);
    return messages.length > 0;
  }

  /** A consumer may be on a replica that lags, and a new leader may lag too, so an empty range has to be confirmed. */
  private async nothingUpTo(after: number, through: number): Promise<Scanned> {
    const head = await this.stream.head();
    const next = await this.stream.next(after, this.options.filter);
    if (next && next.seq <= through) return { messages: [next], reached: next.seq };
    if (head <= after) await sleep(LAG_MS);
    return { messages: [], reached: Math.max(after, Math.min(through, head)) };
  }

  private async lookUp(after: number, through: number): Promise<Scanned> {
    const { filter } = this.options;
    const found = await this.stream.getAll(
      Array.from({ length: through - after }, (_, index) => ({ seq: after + index + 1 })),
    );
    const messages = found.filter((message) => message !== undefined);
    const wanted = messages.filter(({ subject }) => filter === undefined || subjectMatches(filter, subject));
    const reached = messages.at(-1)?.seq;
    return reached === undefined ? this.nothingUpTo(after, through) : { messages: wanted, reached };
  }
}

function within({ messages, reached }: Scanned, limit: Limit): Scanned {
  let bytes = 0;
  const over = messages.findIndex((message, index) => {
    bytes += message.size;
    return index > 0 && (index >= limit.count || bytes > limit.bytes);
  });
  return over === -1
    ? { messages, reached }
    : { messages: messages.slice(0, over), reached: (messages[over - 1] as Message).seq };
}

/** A whole range, a page at a time. */
export async function* scan(
  stream: Stream,
  range: Range,
  options: ScanOptions = {},
  limit = PAGE,
): AsyncGenerator<Message[]> {
  const scanner = new Scanner(stream, options);
  try {
    for (let { after } = range; after < range.through; ) {
      const { messages, reached } = await scanner.read({ ...range, after }, limit);
      after = reached;
      if (messages.length > 0) yield messages;
    }
  } finally {
    scanner.close();
  }
}
