import { type Broker, methodOf, sideEffectsOf } from '../broker/broker.js';
import { findSubscription } from './find.js';

/**
 * Refuses a pause or a resume that cannot be done, and gives what to put to the operator first. One of evt's own
 * subscriptions is paused without a question, and gives undefined.
 */
export async function pauseWarning(broker: Broker, name: string): Promise<string | undefined> {
  methodOf(broker, 'subscriptions', 'pause', 'pause or resume subscriptions');
  const sideEffects = await sideEffectsOf(broker, 'pause', name);
  if (!broker.traits.foreign && sideEffects === undefined) return undefined;
  await findSubscription(broker, name);
  return sideEffects ?? `${name} belongs to another system.`;
}
