import { type IdleOptions, idle } from './idle.js';
import { type Listening, listening } from './listen.js';
import { type Scheduling, scheduling } from './schedules.js';
import { type Sending, sending } from './send.js';
import type { Session } from './session.js';
import { type Streaming, streaming } from './streams.js';
import { type Subscribing, subscribing } from './subscribe.js';

interface Lifecycle {
  /** For tests: resolves once this client's subscriptions have no pending events, even delayed or retrying ones. */
  idle(options?: IdleOptions): Promise<void>;
  /** Finishes the events in flight, releases the other leased events, and disconnects. */
  close(): Promise<void>;
}

/** A client's functions do not use `this`, so they can be destructured. */
export type Client = Subscribing & Sending & Listening & Streaming & Scheduling & Lifecycle;

export function clientOf(session: Session): Client {
  return {
    ...subscribing(session),
    ...sending(session),
    ...listening(session),
    ...streaming(session),
    ...scheduling(session),
    idle: (options) => idle(session, options),
    close: () => session.close(),
  };
}
