import type { ConfirmChannel, Message } from 'amqplib';
import { quoted } from '../../core/errors.js';
import { Semaphore } from '../../core/time/semaphore.js';
import type { AmqpClient, WatchedChannel } from './client.js';
import { type Outgoing, publishFrames, roomForProperties } from './frames.js';

/** A message was `returned` if no queue is bound for it, and `nacked` if one of its queues refused it. */
export type Refusal = 'returned' | 'nacked' | { tooLarge: string } | undefined;

/** Publishes with confirms. */
export class Sender {
  private line: WatchedChannel<ConfirmChannel> | undefined;
  private readonly turns = new Semaphore();

  constructor(private readonly client: AmqpClient) {}

  /** Gives, for each, undefined once every queue that is bound for it has it. */
  send(messages: Outgoing[]): Promise<Refusal[]> {
    return this.turns.run(async () => {
      if (!this.line || this.line.problem) this.line = await this.client.openConfirmChannel();
      const room = roomForProperties(this.line.channel);
      const faults = messages.map(({ routingKey, properties }) => {
        if (Buffer.byteLength(routingKey) > 255)
          return `the routing key ${quoted(routingKey)} is over the limit of 255 bytes`;
        return properties.length > room ? `its headers are over the server's limit of ${room} bytes` : undefined;
      });
      const reasons = (
        await confirmAll(
          this.line,
          messages.filter((_, index) => !faults[index]),
        )
      ).values();
      return faults.map((fault) => (fault ? { tooLarge: fault } : reasons.next().value));
    });
  }
}

async function confirmAll(line: WatchedChannel<ConfirmChannel>, messages: Outgoing[]): Promise<Refusal[]> {
  if (messages.length === 0) return [];
  const reasons: Refusal[] = new Array(messages.length).fill(undefined);
  // A message that reached no queue is confirmed too. Only its return, which comes first, gives it away.
  const returned = new Set<string>();
  const onReturn = ({ fields }: Message) => returned.add(`${fields.exchange}\n${fields.routingKey}`);
  line.channel.on('return', onReturn);
  await new Promise<void>((resolve) => {
    let left = messages.length;
    line.onProblem = resolve;
    publishFrames(line.channel, messages, (index, error) => {
      if (error) reasons[index] = 'nacked';
      if (--left === 0) resolve();
    });
  });
  line.channel.off('return', onReturn);
  if (line.problem) throw line.problem;
  if (returned.size === 0) return reasons;
  return messages.map(({ exchange, routingKey }, index) =>
    returned.has(`${exchange}\n${routingKey}`) ? 'returned' : reasons[index],
  );
}
