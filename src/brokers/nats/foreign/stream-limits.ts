import type { StreamInfo } from '@nats-io/jetstream';
import { type Outgoing, payloadSize } from '../wire/message.js';
import type { Stream } from '../wire/stream.js';

/** The most bytes of overhead that a file store adds to each message. */
const RECORD_BYTES = 34;

/** Counts messages against a stream's limits, past which the stream drops its oldest messages or refuses new ones. */
export class StreamLimits {
  private messages: number;
  private bytes: number;
  private readonly bySubject = new Map<string, number>();

  constructor(
    private readonly stream: Stream,
    private readonly info: StreamInfo,
  ) {
    this.messages = info.state.messages;
    this.bytes = info.state.bytes;
  }

  /** Reserves space for a message, or returns the limit that the message would exceed. */
  async reserve(message: Outgoing): Promise<string | undefined> {
    const { max_msgs, max_bytes, max_msgs_per_subject: perSubject } = this.info.config;
    const { subject } = message;
    const size = payloadSize(message) + Buffer.byteLength(subject) + RECORD_BYTES;
    if (max_msgs > 0 && this.messages >= max_msgs) return `max_msgs of ${max_msgs}`;
    if (max_bytes > 0 && this.bytes + size > max_bytes) return `max_bytes of ${max_bytes}`;
    if (perSubject > 0) {
      const count = this.bySubject.get(subject) ?? (await this.stream.subjects(subject))[0]?.[1] ?? 0;
      if (count >= perSubject) return `max_msgs_per_subject of ${perSubject}`;
      this.bySubject.set(subject, count + 1);
    }
    this.messages++;
    this.bytes += size;
    return undefined;
  }
}
