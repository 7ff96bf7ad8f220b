// Dead letters are captured only from the moment that their stream is created, so a count may leave earlier ones out.
import type { ConsumerInfo, StreamInfo } from '@nats-io/jetstream';
import type { Uncounted } from '../../../core/broker/subscriptions.js';
import { isoTime } from '../../../core/time/instants.js';

/** The server counts a message that has run out of deliveries as redelivered, for as long as the stream keeps it. */
const exhaustedAtLeast = ({ num_redelivered, num_ack_pending }: ConsumerInfo) =>
  Math.max(0, num_redelivered - num_ack_pending);

/** Gives undefined once the stream holds no message on which the consumer can have given up unnoticed. */
export function earlierFailures(
  consumer: ConsumerInfo,
  { state }: StreamInfo,
  advisories: StreamInfo,
): Uncounted | undefined {
  const since = Date.parse(advisories.created);
  const isOlder = (time: string) => Date.parse(time) <= since;
  if (state.messages === 0 || consumer.delivered.consumer_seq === 0) return undefined;
  if (!isOlder(consumer.created) || !isOlder(state.first_ts)) return undefined;
  const suspected = Math.max(0, exhaustedAtLeast(consumer) - advisories.state.last_seq);
  const earlier =
    suspected > 0 ? `at least ${suspected} messages ran out of deliveries earlier` : 'there may be earlier ones';
  return { why: `dead letters are counted since ${isoTime(since)}, and ${earlier}`, suspected };
}
