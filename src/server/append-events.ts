import type { Broker } from '../core/broker/broker.js';
import type { AppendResult, ExpectedVersion, Position } from '../core/broker/log.js';
import { quoted } from '../core/errors.js';
import type { PreparedEvent } from '../core/events/prepare.js';
import { publish } from '../core/publishing/publish.js';
import { publicTypes } from '../core/validation/event-types.js';
import { BoundedMap } from './bounded-map.js';
import { type Caller, denial } from './keys.js';

const REMEMBERED_REQUESTS = 100_000;

function assertMayPublish(caller: Caller): void {
  if (caller.role === 'read') throw denial(caller, 'publish', 'Use a key with the role publish, consume or operate.');
}

/** Where every event from a client goes in, by whichever protocol it came. */
export class EventAppender {
  readonly counts = { published: 0, duplicates: 0 };
  /** By position, the publish key that asked for a reply. */
  private readonly askers = new BoundedMap<string | undefined>(REMEMBERED_REQUESTS);

  constructor(private readonly broker: Broker) {}

  /** Gives a check that throws for an event that this caller may not send. */
  async permissionOf(caller: Caller): Promise<(event: PreparedEvent) => void> {
    assertMayPublish(caller);
    if (caller.role !== 'publish') return () => undefined;
    const isPublic = await publicTypes(this.broker);
    return ({ type, source, target }) => {
      if (!isPublic(type))
        throw denial(caller, `send ${quoted(type)}, which is internal`, 'Mark the type "public: true" in evt.yaml.');
      // The ids of a schedule's ticks are known ahead, and one that was sent first would make the real one a duplicate.
      if (source.startsWith('/evt/')) throw denial(caller, `send from ${quoted(source)}, which is evt's own source`);
      if (target !== undefined) throw denial(caller, 'address one subscription', 'Leave out "target".');
    };
  }

  /** All are checked before any is stored. */
  async publish(caller: Caller, events: PreparedEvent[], expected?: ExpectedVersion): Promise<AppendResult[]> {
    events.forEach(await this.permissionOf(caller));
    const results = events.length === 0 ? [] : await publish(this.broker, events, expected);
    for (const [index, { position, duplicate }] of results.entries()) {
      this.counts[duplicate ? 'duplicates' : 'published']++;
      if (caller.role === 'publish' && !duplicate && events[index]?.handling?.wantsReply)
        this.askers.set(position, caller.name);
    }
    return results;
  }

  /** A publish key reads no events, and so hears only the replies to its own requests. */
  assertMayReadReply(caller: Caller, position: Position): void {
    if (caller.role === 'publish' && this.askers.get(position) !== caller.name)
      throw denial(caller, 'hear the reply to an event that it has not sent as a request since the server started');
  }
}
