import type { ConfirmChannel, Message } from 'amqplib';
import { quoted } from '../../core/errors.js';
import { Semaphore } from '../../core/time/semaphore.js';
import type { AmqpClient, WatchedChannel } from './client.js';
import { maxPropertyBytes, type Outgoing, publishFrames } from './frames.js';

/** A message was `returned` if no queue is bound for it, and `nacked` if one of its queues refused it. */
export type Refusal = 'returned' | 'nacked' | { tooLarge: string } | undefined;

export class Sender {
  private watched: WatchedChannel<ConfirmChannel> | undefined;
  private readonly lock = new Semaphore();

  constructor(private readonly client: AmqpClient) {}

  /** Publishes with confirms. A message's result is undefined once every bound queue has accepted the message. */
  send(messages: Outgoing[]): Promise<Refusal[]> {
    return this.lock.run(async () => {
      if (!this.watched || this.watched.problem) this.watched = await this.client.openConfirmChannel();
      const room = maxPropertyBytes(this.watched.channel);
      const faults = messages.map(({ routingKey, properties }) => {
        if (Buffer.byteLength(routingKey) > 255)
          return `the routing key ${quoted(routingKey)} is over the limit of 255 bytes`;
        return properties.length > room ? `its headers are over the server's limit of ${room} bytes` : undefined;
      });
      const reasons = (
        await confirmAll(
          this.watched,
          messages.filter((_, index) => !faults[index]),
        )
      ).values();
      return faults.map((fault) => (fault ? { tooLarge: fault } : reasons.next().value));
    });
  }
}

async function confirmAll(watched: WatchedChannel<ConfirmChannel>, messages: Outgoing[]): Promise<Refusal[]> {
  if (messages.length === 0) return [];
  const reasons: Refusal[] = new Array(messages.length).fill(undefined);
  // The server confirms even an unroutable message, so evt also listens for the `return` that comes first.
  const returned = new Set<string>();
  const onReturn = ({ fields }: Message) => returned.add(`${fields.exchange}\n${fields.routingKey}`);
  watched.channel.on('return', onReturn);
  await new Promise<void>((resolve) => {
    let left = messages.length;
    watched.onProblem = resolve;
    publishFrames(watched.channel, messages, (index, error) => {
      if (error) reasons[index] = 'nacked';
      if (--left === 0) resolve();
    });
  });
  watched.channel.off('return', onReturn);
  if (watched.problem) throw watched.problem;
  if (returned.size === 0) return reasons;
  return messages.map(({ exchange, routingKey }, index) =>
    returned.has(`${exchange}\n${routingKey}`) ? 'returned' : reasons[index],
  );
}
