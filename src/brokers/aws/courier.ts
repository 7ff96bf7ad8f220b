import { createHash } from 'node:crypto';
import { EvtError, isKind } from '../../core/errors.js';
import { StoredEvent } from '../../core/events/stored-event.js';
import { nameInArn, serviceInArn } from './address.js';
import { forEachItem, INVOKE_TIMEOUT_MS } from './clients.js';
import { calledArn, type Parcel } from './letter.js';
import { editedMessage } from './message.js';
import { type Outgoing, Queue, type Refusal } from './queue.js';
import type { Region } from './topology.js';

export interface Consignment {
  parcel: Parcel;
  edited?: string | undefined;
  to?: string | undefined;
}

const INVOCATIONS_AT_ONCE = 10;

/** FIFO queues drop, without a word, a message whose deduplication id they saw in the last five minutes. */
export function deduplicationId(...parts: string[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('hex');
}

/** It adds no attribute of evt's own: a message may already have the ten that SQS allows. */
function outgoing({ messageId, body, attributes, groupId, traceHeader }: Parcel, { isFifo }: Queue): Outgoing {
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

function functionError(payload: string): string {
  try {
    const { errorType, errorMessage } = JSON.parse(payload);
    return [errorType, errorMessage].filter(Boolean).join(': ') || payload;
  } catch {
    return payload;
  }
}

/** Takes letters to one queue or one function. It never uses the bus, which would hand them to every subscriber. */
export class Courier {
  private readonly queues = new Map<string, Queue>();

  constructor(private readonly region: Region) {}

  /** Gives, for each, undefined once its queue has it or its function has succeeded, or why not. */
  async deliver(consignments: Consignment[]): Promise<Refusal[]> {
    const refusals: Refusal[] = [];
    const shares = new Map<string, { index: number; parcel: Parcel }[]>();
    for (const [index, { parcel, edited, to }] of consignments.entries()) {
      const home =
        to === undefined || (to === parcel.subscription && 'arn' in parcel.home) ? parcel.home : await this.find(to);
      refusals[index] = 'problem' in home ? `${home.problem}. Name a queue or a function with --to` : undefined;
      if ('problem' in home) continue;
      const share = shares.get(home.arn) ?? [];
      share.push({ index, parcel: edited ? { ...parcel, ...editedMessage(parcel, StoredEvent.of(edited)) } : parcel });
      shares.set(home.arn, share);
    }
    for (const [arn, share] of shares) {
      const results = await this.send(
        arn,
        share.map(({ parcel }) => parcel),
      ).catch((error: unknown) => {
        if (!isKind(error, 'not-found')) throw error;
        return share.map(() => error.message);
      });
      for (const [at, { index }] of share.entries()) refusals[index] = results[at];
    }
    return refusals;
  }

  private async find(name: string): Promise<Parcel['home']> {
    const topology = await this.region.topology();
    const consumer = topology.find(name);
    if (!consumer) return { problem: `There is no subscription ${name}` };
    if (topology.isLastStop(consumer)) return { problem: `${name} is a dead-letter queue` };
    return { arn: calledArn(consumer) };
  }

  private async send(arn: string, parcels: Parcel[]): Promise<Refusal[]> {
    const service = serviceInArn(arn);
    if (service === 'lambda') return forEachItem(parcels, ({ body }) => this.invoke(arn, body), INVOCATIONS_AT_ONCE);
    if (service !== 'sqs') return parcels.map(() => `${arn} is neither a queue nor a function. Name one with --to`);
    const queue = this.queues.get(arn) ?? (await Queue.named(this.region.clients.sqs, arn));
    this.queues.set(arn, queue);
    return (await queue.send(parcels.map((parcel) => outgoing(parcel, queue)))).map(({ refusal }) => refusal);
  }

  private async invoke(arn: string, body: string): Promise<Refusal> {
    const lambda = await this.region.clients.lambda();
    try {
      // It waits for the result: a queued invocation that fails again is lost if only the rule has a dead-letter queue.
      const { FunctionError, Payload } = await lambda.invoke(
        { FunctionName: arn, InvocationType: 'RequestResponse', Payload: Buffer.from(body) },
        { requestTimeout: INVOKE_TIMEOUT_MS },
      );
      if (!FunctionError) return undefined;
      return `${nameInArn(arn)} failed again: ${functionError(Payload?.transformToString() ?? FunctionError).slice(0, 300)}`;
    } catch (error) {
      if (error instanceof EvtError && error.kind !== 'denied') return error.message;
      throw error;
    }
  }
}
