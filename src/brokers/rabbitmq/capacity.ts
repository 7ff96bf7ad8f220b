// Works out how many letters fit in a queue, because replaying into a full queue drops or dead-letters messages.
import { poll } from '../../core/time/waiting.js';
import type { AmqpClient } from './client.js';
import type { Queue } from './resources.js';
import type { Topology } from './topology.js';

/** The longest that the management API takes to update a queue's byte count, with the server's default settings. */
const STATISTICS_MS = 7000;

interface Contents {
  ready: number;
  bytes: number;
}

export class Capacity {
  /** The contents of each queue that has a length limit, as of the last replayed batch. */
  private readonly known = new Map<string, Contents>();

  constructor(
    private readonly client: AmqpClient,
    private readonly topology: () => Promise<Topology>,
  ) {}

  /** Returns a function that reserves space in the queue for one body, or returns false if the body does not fit. */
  async of(queue: Queue): Promise<(body: Buffer) => boolean> {
    const [most = Number.POSITIVE_INFINITY, mostBytes] = [queue.limit('max-length'), queue.limit('max-length-bytes')];
    if (queue.type === 'stream' || (!Number.isFinite(most) && mostBytes === undefined)) return () => true;
    const ready = await this.readyIn(queue);
    const contents = { ready, bytes: mostBytes === undefined ? 0 : await this.bytesIn(queue, ready) };
    this.known.set(queue.name, contents);
    return ({ length }) => {
      if (contents.ready >= most || contents.bytes + length > (mostBytes ?? Number.POSITIVE_INFINITY)) return false;
      contents.ready++;
      contents.bytes += length;
      return true;
    };
  }

  private async readyIn(queue: Queue): Promise<number> {
    return queue.exclusive ? (queue.totals.ready ?? 0) : (await this.client.counts(queue.name)).ready;
  }

  /** Returns the queue's size in bytes. If the server's statistics stay out of date, the size is an estimate. */
  private async bytesIn({ name }: Queue, ready: number): Promise<number> {
    if (ready === 0) return 0;
    let sample = this.known.get(name);
    if (!sample?.ready)
      await poll(async () => {
        const { messages_ready = 0, message_bytes_ready = 0 } =
          (await this.topology()).queues.get(name)?.statistics ?? {};
        sample = { ready: messages_ready, bytes: message_bytes_ready };
        return messages_ready === ready || undefined;
      }, AbortSignal.timeout(STATISTICS_MS));
    return sample?.ready ? (ready * sample.bytes) / sample.ready : Number.POSITIVE_INFINITY;
  }
}
