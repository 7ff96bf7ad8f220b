import { EvtError } from '../core/errors.js';
import { listNamed } from '../core/subscriptions/find.js';
import { type Duration, formatDuration, parseDuration } from '../core/time/durations.js';
import { poll } from '../core/time/waiting.js';
import type { Session } from './session.js';

export interface IdleOptions {
  /** The default is 30 s. */
  timeout?: Duration;
}

/** Resolves once every sent event is stored, and this client's unpaused subscriptions have nothing pending. */
export async function idle(session: Session, { timeout = 30_000 }: IdleOptions = {}): Promise<void> {
  const { publisher } = session;
  const timeoutMs = parseDuration(timeout);
  const deadline = performance.now() + timeoutMs;
  await session.use((broker) =>
    poll(async () => {
      await publisher.settled();
      const { sent } = publisher;
      const names = [...session.running].flatMap(({ activeSubscription }) => activeSubscription ?? []);
      const busy = (await listNamed(broker, names)).filter(({ pending }) => pending !== 0);
      // The publisher is checked too, because a finished handler may have sent an event without awaiting the send.
      if (busy.length === 0 && publisher.sent === sent && !publisher.busy) return true;
      if (performance.now() < deadline) return undefined;
      const backlogs = busy.map(({ name, pending }) => `${name} has ${pending} pending`).join(', ');
      throw new EvtError(
        'timeout',
        `Not idle after ${formatDuration(timeoutMs)}: ${backlogs || 'events are still being sent'}`,
      );
    }, session.signal),
  );
}
