import type { Message } from 'amqplib';
import { type Limit, PAGE } from '../../core/broker/broker.js';
import { Turnstile } from '../../core/time/turnstile.js';
import { Cursor, type Held } from './cursor.js';
import { Holding } from './holding.js';
import type { Link } from './link.js';
import type { Queue } from './survey.js';

/** How long messages stay held for a next batch that may never come. Others cannot see them meanwhile. */
const LINGER_MS = 1500;

/** A queue, and whose its letters are when they do not say. */
export interface Place {
  queue: Queue;
  owner: string;
}

/** What this process does to one dead-letter queue. It takes turns, as one pass would hide messages from another. */
export class DeadLetterQueue {
  private readonly turns = new Turnstile();
  private cursor: Cursor | undefined;
  private linger: NodeJS.Timeout | undefined;

  constructor(private readonly link: Link) {}

  /** A pass of its own, after which whatever was not removed goes back. */
  async *pass(queue: Queue, limit: Limit, signal: AbortSignal, most?: number): AsyncGenerator<[Message[], Holding]> {
    const end = await this.turns.take();
    let holding: Holding | undefined;
    try {
      await this.release();
      holding = await Holding.open(this.link, queue, limit, most);
      while (!signal.aborted) {
        const messages = await holding.next();
        if (messages.length === 0) return;
        yield [messages, holding];
      }
    } finally {
      await holding?.release();
      end();
    }
  }

  /** A pass whose messages stay held for a moment, for `move`. */
  async *preview(place: Place, signal: AbortSignal): AsyncGenerator<Held[]> {
    const end = await this.turns.take();
    try {
      const cursor = await this.restart(place);
      for (let page = await cursor.preview(); page.length > 0 && !signal.aborted; page = await cursor.preview())
        yield page;
    } finally {
      this.releaseSoon();
      end();
    }
  }

  /**
   * Finds a message for each fingerprint and removes those that `act` gives no reason for. `act` also gets each one's
   * place among the fingerprints. Gives the places of those that are no longer in the queue.
   */
  move(
    place: Place,
    fingerprints: string[],
    act: (found: Held[], places: number[]) => Promise<(string | undefined)[]>,
  ): Promise<number[]> {
    // Messages with one fingerprint are alike in every byte, so any of them will do.
    const wanted = new Map<string, number[]>();
    for (const [index, fingerprint] of fingerprints.entries())
      if (!wanted.get(fingerprint)?.push(index)) wanted.set(fingerprint, [index]);
    let left = fingerprints.length;
    const places: number[] = [];
    const claim = ({ fingerprint }: Held) => {
      const index = wanted.get(fingerprint)?.shift();
      return index !== undefined && places.push(index) > 0;
    };
    const carryOn = async (cursor: Cursor) => {
      while (left > 0) {
        const found = await cursor.find(claim, left);
        if (!found) return;
        if (found.length === 0) continue;
        left -= found.length;
        const reasons = await act(found, places.splice(0));
        await cursor.holding.remove(found.filter((_, index) => reasons[index] === undefined).map(({ tag }) => tag));
        for (const [index, { fingerprint }] of found.entries())
          if (reasons[index] !== undefined) cursor.passed.add(fingerprint);
      }
    };
    return this.turns.run(async () => {
      clearTimeout(this.linger);
      try {
        const earlier = this.cursor?.holding.lost ? undefined : this.cursor;
        if (earlier) await carryOn(earlier);
        const isBehind = ([fingerprint, waiting]: [string, number[]]) =>
          waiting.length > 0 && earlier?.passed.has(fingerprint);
        if (!earlier || (left > 0 && [...wanted].some(isBehind))) await carryOn(await this.restart(place));
        this.releaseSoon();
        return [...wanted.values()].flat();
      } catch (error) {
        await this.release();
        throw error;
      }
    });
  }

  async release(): Promise<void> {
    clearTimeout(this.linger);
    const { cursor } = this;
    this.cursor = undefined;
    await cursor?.close();
  }

  private releaseSoon(): void {
    const { cursor } = this;
    this.linger = setTimeout(
      () => this.turns.run(async () => (this.cursor === cursor ? this.release() : undefined)),
      LINGER_MS,
    ).unref();
  }

  private async restart({ queue, owner }: Place): Promise<Cursor> {
    await this.release();
    this.cursor = new Cursor(await Holding.open(this.link, queue, PAGE), owner);
    return this.cursor;
  }
}
