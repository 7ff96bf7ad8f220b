import type { Message } from 'amqplib';
import type { Limit } from '../../core/broker/broker.js';
import { Wakeup } from '../../core/time/waiting.js';
import { PageSize } from '../operated/page-size.js';
import { rawPropertiesOf } from './frames.js';
import { type Line, type Link, translate } from './link.js';
import type { Queue } from './survey.js';

/** After this long without a delivery, the queue is asked whether it has any more. */
const QUIET_MS = 250;

/**
 * One pass over what a queue held when the pass began. RabbitMQ has no peek: each message is received and held without
 * an acknowledgement, and all that are not removed go back, in order, when the channel closes or evt dies.
 */
export class Holding {
  private readonly size: PageSize;
  /** Every delivery tag up to this one is acknowledged. */
  private removedThrough = 0;

  static async open(link: Link, queue: Queue, limit: Limit, most = Number.POSITIVE_INFINITY): Promise<Holding> {
    const { ready, consumers } = await link.counts(queue.name);
    // An auto-delete queue is deleted when its last consumer leaves, and another consumer may have it to itself.
    const consumes = !queue.autoDelete && consumers === 0;
    return new Holding(link, await link.line(), queue.name, Math.min(ready, most), consumes, limit);
  }

  private constructor(
    private readonly link: Link,
    private readonly line: Line,
    private readonly queue: string,
    private left: number,
    private readonly consumes: boolean,
    limit: Limit,
  ) {
    this.size = new PageSize(limit);
  }

  get lost(): boolean {
    return this.line.problem !== undefined;
  }

  /** The next messages, or none at the end. */
  async next(): Promise<Message[]> {
    const wanted = Math.min(this.left, this.size.count);
    if (wanted === 0) return [];
    const messages = await this.guarded(() => (this.consumes ? this.consume(wanted) : this.get(wanted)));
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
      await channel.checkQueue(this.queue);
    });
  }

  async release(): Promise<void> {
    await this.line.close();
  }

  private async guarded<Result>(work: () => Promise<Result>): Promise<Result> {
    try {
      return await work();
    } catch (error) {
      throw this.line.problem ?? translate(error, this.link.address);
    }
  }

  /** A consumer for each page: its prefetch bounds the page, and what it received stays held after it is cancelled. */
  private async consume(wanted: number): Promise<Message[]> {
    const { channel } = this.line;
    const messages: Message[] = [];
    const wakeup = new Wakeup();
    this.line.onProblem = () => wakeup.wake();
    await channel.prefetch(wanted);
    const { consumerTag } = await channel.consume(this.queue, (message) => {
      if (!message || messages.push(message) === wanted) wakeup.wake();
    });
    while (messages.length < wanted) {
      const before = messages.length;
      await wakeup.wait(undefined, QUIET_MS);
      if (messages.length > before) continue;
      const { messageCount, consumerCount } = await channel.checkQueue(this.queue);
      if (messages.length === before && (messageCount === 0 || consumerCount > 1)) break;
    }
    await channel.cancel(consumerTag);
    return messages;
  }

  private async get(wanted: number): Promise<Message[]> {
    const messages: Message[] = [];
    while (messages.length < wanted) {
      const message = await this.line.channel.get(this.queue);
      if (!message) break;
      messages.push(message);
    }
    return messages;
  }
}
