import { type IdleOptions, idle } from './idle.js';
import { type Listening, listening } from './listen.js';
import { type ScheduleMethods, scheduleMethods } from './schedules.js';
import { type SendMethods, sendMethods } from './send.js';
import type { Session } from './session.js';
import { type StreamMethods, streamMethods } from './streams.js';
import { type SubscribeMethods, subscribeMethods } from './subscribe.js';

interface Lifecycle {
  /** For tests: resolves once this client's subscriptions have no pending events, even delayed or retrying ones. */
  idle(options?: IdleOptions): Promise<void>;
  /** Finishes the events in flight, releases the other leased events, and disconnects. */
  close(): Promise<void>;
}

/** A client's functions do not use `this`, so they can be destructured. */
export type Client = SubscribeMethods & SendMethods & Listening & StreamMethods & ScheduleMethods & Lifecycle;

export function clientOf(session: Session): Client {
  return {
    ...subscribeMethods(session),
    ...sendMethods(session),
    ...listening(session),
    ...streamMethods(session),
    ...scheduleMethods(session),
    idle: (options) => idle(session, options),
    close: () => session.close(),
  };
}
