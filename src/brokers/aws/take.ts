import { EvtError } from '../../core/errors.js';
import type { NativeTakeover } from '../../core/foreign/port.js';
import { noSubscription } from '../../core/subscriptions/find.js';
import { HOLD_SECONDS } from './hidden-messages.js';
import { type HeldLetter, pack, readLetter } from './letter.js';
import { type Queue, type Received, totalOf } from './queue.js';
import { restoreTaken } from './taken-message.js';
import type { Region, Topology } from './topology.js';

function takenOf(message: Received, queue: Queue, topology: Topology) {
  const { resendable, ...letter } = readLetter(message, queue, topology);
  const { body, ...envelope } = resendable;
  return { ...letter, nativeId: message.MessageId, body: Buffer.from(body), envelope: pack(envelope) };
}

export function awsTakeover(region: Region): NativeTakeover<HeldLetter> {
  return {
    async takeable(name) {
      const topology = await region.topology();
      if (name !== undefined && !topology.find(name))
        throw noSubscription(name, topology.consumers.map((consumer) => consumer.name).sort());
      // A queue is included even if SQS reports it as empty, because that count can be a minute old.
      return (await region.deadLetterQueues(name)).map(({ name: queue, depth }) =>
        totalOf(depth) > 0
          ? { queue, count: totalOf(depth) }
          : { queue, count: null, note: 'in which SQS counts none yet' },
      );
    },

    async take({ queue: name, most }, keep, signal) {
      const topology = await region.topology();
      const queue = topology.find(name)?.queue as Queue;
      let lastAt = performance.now();
      // Batches are taken one at a time: a FIFO queue blocks a message group until the previous batch is deleted.
      for (let left = most; left > 0 && !signal.aborted; ) {
        const messages = await queue.receive({ most: left, hideSeconds: HOLD_SECONDS, waitSeconds: 1 });
        if (messages.length === 0) {
          const { hidden, visible } = await queue.measure();
          if (hidden + visible === 0) return;
          // Waits out the visibility timeout, in case a killed `evt dlq take` left messages hidden.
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

    restore: restoreTaken,
  };
}
