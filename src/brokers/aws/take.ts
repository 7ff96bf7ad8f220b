import type { DeadLetters } from '../../core/broker/dead-letters.js';
import type { Homecoming, TakenLetter } from '../../core/broker/taken.js';
import { EvtError } from '../../core/errors.js';
import { noSubscription } from '../../core/subscriptions/find.js';
import type { Courier } from './courier.js';
import { HOLD_SECONDS } from './hand.js';
import { type Parcel, pack, readLetter, unpack } from './letter.js';
import { type Queue, type Received, totalOf } from './queue.js';
import type { Region, Topology } from './topology.js';

function takenOf(message: Received, queue: Queue, topology: Topology): TakenLetter {
  const { letter, parcel } = readLetter(message, queue, topology);
  const { subscription, error, attempts, failedAt } = letter;
  const { body, ...envelope } = parcel;
  return {
    ...{ subscription, error, attempts, failedAt },
    queue: queue.name,
    json: letter.json as string,
    nativeId: message.MessageId,
    body: Buffer.from(body),
    envelope: pack(envelope),
  };
}

function consignmentOf({ body, envelope, subscription, edited }: Homecoming) {
  return { parcel: { ...unpack<Parcel>(envelope), body: body.toString() }, edited, to: subscription };
}

export function taking(region: Region, courier: Courier): Pick<DeadLetters, 'takeable' | 'take' | 'sendHome'> {
  return {
    async takeable(name) {
      const topology = await region.topology();
      if (name !== undefined && !topology.find(name))
        throw noSubscription(name, topology.consumers.map((consumer) => consumer.name).sort());
      return (await region.deadLetterQueues(name)).map((queue) => ({ queue: queue.name, count: totalOf(queue.depth) }));
    },

    async take({ queue: name, most }, keep, signal) {
      const topology = await region.topology();
      const queue = topology.find(name)?.queue as Queue;
      let lastAt = performance.now();
      // One batch at a time: a FIFO queue gives no more of a group until the last batch is deleted.
      for (let left = most; left > 0 && !signal.aborted; ) {
        const messages = await queue.receive({ most: left, hideSeconds: HOLD_SECONDS, waitSeconds: 1 });
        if (messages.length === 0) {
          const { hidden, visible } = await queue.measure();
          if (hidden + visible === 0) return;
          // A take that was killed leaves a batch hidden for a moment, and with it the rest of its groups.
          if (performance.now() - lastAt < (HOLD_SECONDS + 2) * 1000) continue;
          throw new EvtError('failed', `Another reader hides the rest of ${name}, about ${hidden + visible} letters`, {
            hint: `${most - left} were taken. Run it again once that reader has let go.`,
          });
        }
        await keep(messages.map((message) => takenOf(message, queue, topology)));
        const refusal = (await queue.delete(messages.map(({ ReceiptHandle }) => ReceiptHandle))).find(Boolean);
        if (refusal)
          throw new EvtError('failed', `A letter was stored, but ${name} did not delete it: ${refusal}`, {
            hint: 'Run it again. A letter that is taken twice is kept once.',
          });
        left -= messages.length;
        lastAt = performance.now();
      }
    },

    sendHome: (letters) => courier.deliver(letters.map(consignmentOf)),
  };
}
