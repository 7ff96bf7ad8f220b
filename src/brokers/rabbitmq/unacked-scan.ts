import type { Message } from 'amqplib';
import type { Limit } from '../../core/broker/limit.js';
import { Wakeup } from '../../core/time/waiting.js';
import { PageSize } from '../foreign/page-size.js';
import { type AmqpClient, translate, type WatchedChannel } from './client.js';
import { rawPropertiesOf } from './frames.js';
import { type Queue, readTotals } from './resources.js';

/** After this long without a delivery, the queue is asked whether it has any more. */
const QUIET_MS = 250;
/**
 * A message is held for this long at most, or for twice the time that receiving has taken, if that is longer. Others
 * cannot see it meanwhile, and the server closes the channel of a reader that outlasts its consumer_timeout.
 */
const HOLD_MS = 1500;

/**
 * One pass over what a queue held when the pass began. RabbitMQ has no peek: each message is received and held without
 * an acknowledgement, and all that are not removed go back, in order, when the channel closes or evt dies.
 */
export class UnackedScan {
  private readonly size: PageSize;
  /** Every delivery tag up to this one is acknowledged. */
  private removedThrough = 0;

  private received = 0;
  private removed = 0;
  private receivingMs = 0;
  /** When each page that is still held was asked for, with its last delivery tag. */
  private readonly pages: { at: number; lastTag: number }[] = [];
  /** How many messages other readers held when the pass began, or took while it ran. */
  private missed: number;
  private left: number;

  static async open(client: AmqpClient, queue: Queue, limit: Limit, most: number): Promise<UnackedScan> {
    const { unacknowledged = 0 } = await readTotals(client.address, queue.name);
    const { ready, consumers } = await client.counts(queue.name);
    // An auto-delete queue is deleted when its last consumer leaves, and another consumer may have it to itself.
    const consumes = !queue.autoDelete && consumers === 0;
    const counts = { wanted: Math.min(ready, most), unacknowledged };
    return new UnackedScan(client, await client.openChannel(), queue, counts, consumes, limit);
  }

  private constructor(
    private readonly client: AmqpClient,
    private readonly line: WatchedChannel,
    private readonly queue: Queue,
    { wanted, unacknowledged }: { wanted: number; unacknowledged: number },
    private readonly consumes: boolean,
    limit: Limit,
  ) {
    this.size = new PageSize(limit);
    this.left = wanted;
    this.missed = unacknowledged;
  }

  /** How much longer the oldest message may stay held. It is 0 once the channel is lost. */
  get timeLeftMs(): number {
    if (this.line.problem) return 0;
    while (this.pages[0] && this.pages[0].lastTag <= this.removedThrough) this.pages.shift();
    const heldMs = this.pages[0] ? performance.now() - this.pages[0].at : 0;
    return Math.max(0, Math.max(HOLD_MS, 2 * this.receivingMs) - heldMs);
  }

  /** How many messages the pass could not see because of other readers. It must be asked before the release. */
  async hiddenByOthers(): Promise<number> {
    const { unacknowledged = 0 } = await readTotals(this.client.address, this.queue.name);
    return Math.max(this.missed, unacknowledged - (this.received - this.removed));
  }

  /** The next messages, or none at the end. */
  async next(): Promise<Message[]> {
    const wanted = Math.min(this.left, this.size.count);
    if (wanted === 0) return [];
    const at = performance.now();
    const messages = await this.guarded(() => (this.consumes ? this.consume(wanted) : this.get(wanted)));
    this.receivingMs += performance.now() - at;
    this.received += messages.length;
    this.pages.push({ at, lastTag: this.received });
    if (messages.length < wanted) this.missed += this.left - messages.length;
    this.left = messages.length < wanted ? 0 : this.left - wanted;
    const bytes = messages.reduce((sum, message) => sum + message.content.length + rawPropertiesOf(message).length, 0);
    this.size.saw(messages.length, bytes);
    return messages;
  }

  /** Takes delivery tags in rising order. Resolves once the server has read the acknowledgements. */
  remove(tags: number[]): Promise<void> {
    const { channel } = this.line;
    const ack = (deliveryTag: number, allUpTo: boolean) => channel.ack({ fields: { deliveryTag } } as Message, allUpTo);
    return this.guarded(async () => {
      let run = 0;
      while (tags[run] === this.removedThrough + run + 1) run++;
      this.removedThrough += run;
      if (run > 0) ack(this.removedThrough, true);
      for (const tag of tags.slice(run)) ack(tag, false);
      await channel.checkQueue(this.queue.name);
      this.removed += tags.length;
    });
  }

  async release(): Promise<void> {
    await this.line.close();
  }

  private async guarded<Result>(work: () => Promise<Result>): Promise<Result> {
    try {
      return await work();
    } catch (error) {
      throw this.line.problem ?? translate(error, this.client.address);
    }
  }

  /** A consumer for each page: its prefetch bounds the page, and what it received stays held after it is cancelled. */
  private async consume(wanted: number): Promise<Message[]> {
    const { channel } = this.line;
    const messages: Message[] = [];
    const wakeup = new Wakeup();
    this.line.onProblem = () => wakeup.wake();
    await channel.prefetch(wanted);
    const { consumerTag } = await channel.consume(this.queue.name, (message) => {
      if (!message || messages.push(message) === wanted) wakeup.wake();
    });
    while (messages.length < wanted) {
      const before = messages.length;
      await wakeup.wait(undefined, QUIET_MS);
      if (messages.length > before) continue;
      const { messageCount, consumerCount } = await channel.checkQueue(this.queue.name);
      if (messages.length === before && (messageCount === 0 || consumerCount > 1)) break;
    }
    await channel.cancel(consumerTag);
    return messages;
  }

  private async get(wanted: number): Promise<Message[]> {
    const messages: Message[] = [];
    while (messages.length < wanted) {
      const message = await this.line.channel.get(this.queue.name);
      if (!message) break;
      messages.push(message);
    }
    return messages;
  }
}
