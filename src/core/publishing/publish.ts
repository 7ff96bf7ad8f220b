import { type Broker, type Limit, partOf } from '../broker/broker.js';
import type { AppendResult, ExpectedVersion } from '../broker/log.js';
import { invalid } from '../errors.js';
import type { PreparedEvent } from '../events/prepare.js';

/** Small enough that one append holds the embedded broker's write lock for about 10 ms. */
export const APPEND: Limit = { count: 3000, bytes: 4 * 1024 * 1024 };

/** Throws if the event may not be published. */
export type Admission = (event: PreparedEvent) => void;

/** The checks that every new event passes on this broker, whichever way it comes in. */
export async function admissionFor({ traits }: Broker): Promise<Admission> {
  return ({ bytes }) => {
    if (bytes.length > traits.maxEventBytes) {
      throw invalid(`The event has ${bytes.length} bytes, over the limit of ${traits.maxEventBytes} on ${traits.name}`);
    }
  };
}

/** Checks all the events, then stores them in one append. */
export async function publish(
  broker: Broker,
  events: PreparedEvent[],
  expected?: ExpectedVersion,
): Promise<AppendResult[]> {
  const writer = partOf(broker, 'writer', 'publish');
  events.forEach(await admissionFor(broker));
  return writer.append(events, expected);
}

/** How many of the items, from the first, fit in one batch. */
export function batchLength<Item>(items: readonly Item[], sizeOf: (item: Item) => number, limit: Limit): number {
  let length = 0;
  for (let bytes = 0; length < items.length && length < limit.count; length++) {
    bytes += sizeOf(items[length] as Item);
    if (bytes > limit.bytes && length > 0) break;
  }
  return length;
}

const MOST_ATOMIC: Limit = { count: 100_000, bytes: 64 * 1024 * 1024 };

/** Gathers admitted events and stores them all, or none. */
export async function publishAtomically(
  broker: Broker,
  batches: AsyncIterable<PreparedEvent[]> | Iterable<PreparedEvent[]>,
  expected?: ExpectedVersion,
): Promise<{ events: PreparedEvent[]; results: AppendResult[] }> {
  const writer = partOf(broker, 'writer', 'publish');
  const events: PreparedEvent[] = [];
  let bytes = 0;
  for await (const batch of batches) {
    for (const event of batch) {
      bytes += event.bytes.length;
      if (events.push(event) > MOST_ATOMIC.count || bytes > MOST_ATOMIC.bytes) {
        throw invalid('One atomic append is limited to 100,000 events and 64 MiB');
      }
    }
  }
  return { events, results: events.length === 0 ? [] : await writer.append(events, expected) };
}
