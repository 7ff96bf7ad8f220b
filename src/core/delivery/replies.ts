// Decides whether a handler's result is the reply to a request. Arrow functions return values that nobody meant to send.
import type { Broker } from '../broker/broker.js';
import type { Definition } from '../broker/subscriptions.js';
import type { StoredEvent } from '../events/stored-event.js';
import { compileSelection } from '../filters/selection.js';
import type { Attempt, Handler } from './attempt.js';

/** Whether this subscription matches the event only by a wildcard, while another that receives it names its type. */
async function isObserver({ subscriptions }: Broker, { patterns }: Definition, event: StoredEvent): Promise<boolean> {
  const { type } = event;
  if (patterns.includes(type) || event.text('target') !== undefined) return false;
  return ((await subscriptions?.definitions?.()) ?? []).some(
    (other) =>
      other.role !== 'projector' && other.patterns.includes(type) && compileSelection(other)?.(event) !== false,
  );
}

/** Wraps a handler so that neither an observer's result nor the result of a send becomes a reply. */
export function withIntendedReplies(broker: Broker, definition: () => Definition, handler: Handler): Handler {
  async function handleRequest(attempt: Attempt): Promise<unknown> {
    const receipts = new Set<unknown>();
    attempt.receipts = receipts;
    const result = await handler(attempt);
    const parts = [result].flat();
    if (result === undefined || (parts.length > 0 && parts.every((part) => receipts.has(part)))) return undefined;
    // The handler has succeeded, so a failed lookup must not make it run again. No reply is safer than a wrong one.
    return (await isObserver(broker, definition(), attempt.stored).catch(() => true)) ? undefined : result;
  }
  return (attempt) => (attempt.note?.wantsReply ? handleRequest(attempt) : handler(attempt));
}
