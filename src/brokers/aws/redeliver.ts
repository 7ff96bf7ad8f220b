// Takes letters to one queue or one function. It never uses the bus, which would hand them to every subscriber.
import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import type { MoveOutcome } from '../../core/broker/dead-letters.js';
import { isKind } from '../../core/errors.js';
import type { Sending } from '../../core/foreign/port.js';
import { serviceInArn } from './address.js';
import { forEachItem } from './clients.js';
import { type InvocationType, invocationTypeOf, invoke } from './invoke.js';
import { calledArn, type Resendable } from './letter.js';
import { attributesOf } from './message.js';
import { type Outgoing, Queue } from './queue.js';
import type { Region } from './topology.js';

const INVOCATIONS_AT_ONCE = 10;

/** FIFO queues drop, without a word, a message whose deduplication id they saw in the last five minutes. */
export function deduplicationId(...parts: string[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('hex');
}

/** It adds no attribute of evt's own: a message may already have the ten that SQS allows. */
function outgoing({ messageId, body, attributes, groupId, traceHeader }: Resendable, { isFifo }: Queue): Outgoing {
  return {
    MessageBody: body,
    MessageAttributes: Object.keys(attributes).length > 0 ? attributes : undefined,
    MessageSystemAttributes: traceHeader
      ? { AWSTraceHeader: { DataType: 'String', StringValue: traceHeader } }
      : undefined,
    MessageGroupId: groupId ?? (isFifo ? messageId : undefined),
    // New for each death of a message, and the same when one replay is run again after a crash.
    MessageDeduplicationId: isFifo ? deduplicationId(messageId, body) : undefined,
  };
}

export class Redelivery {
  private readonly queues = new Map<string, Queue>();
  private readonly invocationTypes = new Map<string, InvocationType>();

  constructor(private readonly region: Region) {}

  async send(sendings: Sending<{ resendable: Resendable }>[], to: string | undefined): Promise<MoveOutcome[]> {
    const outcomes: MoveOutcome[] = [];
    const shares = new Map<string, { index: number; resendable: Resendable }[]>();
    for (const [index, { letter, edited }] of sendings.entries()) {
      const { resendable } = letter;
      const home =
        to === undefined || (to === resendable.subscription && 'arn' in resendable.origin)
          ? resendable.origin
          : await this.find(to);
      if ('problem' in home) outcomes[index] = { reason: `${home.problem}. Name a queue or a function with --to` };
      else if (edited && !isUtf8(edited.body as Buffer)) outcomes[index] = { reason: 'SQS takes only text as a body' };
      else {
        const changes = edited && {
          body: String(edited.body),
          attributes: attributesOf(edited, resendable.attributes),
        };
        const item = { index, resendable: { ...resendable, ...changes } };
        if (!shares.get(home.arn)?.push(item)) shares.set(home.arn, [item]);
      }
    }
    for (const [arn, share] of shares) {
      const parcels = share.map(({ resendable }) => resendable);
      const results = await this.sendTo(arn, parcels).catch((error: unknown) => {
        if (!isKind(error, 'not-found') && !isKind(error, 'unsupported')) throw error;
        return share.map(() => ({ reason: error.message }));
      });
      for (const [at, { index }] of share.entries()) outcomes[index] = results[at];
    }
    return outcomes;
  }

  private async find(name: string): Promise<Resendable['origin']> {
    const topology = await this.region.topology();
    const consumer = topology.find(name);
    if (!consumer) return { problem: `There is no subscription ${name}` };
    if (topology.isFinalDeadLetterQueue(consumer)) return { problem: `${name} is a dead-letter queue` };
    return { arn: calledArn(consumer) };
  }

  private async sendTo(arn: string, parcels: Resendable[]): Promise<MoveOutcome[]> {
    const { region } = this;
    const service = serviceInArn(arn);
    if (service === 'lambda') {
      const type = this.invocationTypes.get(arn) ?? (await invocationTypeOf(region, arn));
      this.invocationTypes.set(arn, type);
      return forEachItem(parcels, ({ body }) => invoke(region, arn, type, body), INVOCATIONS_AT_ONCE);
    }
    if (service !== 'sqs')
      return parcels.map(() => ({ reason: `${arn} is neither a queue nor a function. Name one with --to` }));
    const queue = this.queues.get(arn) ?? (await Queue.named(region.clients.sqs, arn));
    this.queues.set(arn, queue);
    const sent = await queue.send(parcels.map((resendable) => outgoing(resendable, queue)));
    return sent.map(({ refusal }) => (refusal === undefined ? undefined : { reason: refusal }));
  }
}
