import { type Broker, methodOf, sideEffectsOf } from '../broker/broker.js';
import { findSubscription } from './find.js';

/** Throws if the broker cannot pause or resume the subscription. Returns any warning for the operator to confirm. */
export async function pauseWarning(broker: Broker, name: string): Promise<string | undefined> {
  methodOf(broker, 'subscriptions', 'pause', 'pause or resume subscriptions');
  const sideEffects = await sideEffectsOf(broker, 'pause', name);
  if (!broker.traits.foreign && sideEffects === undefined) return undefined;
  await findSubscription(broker, name);
  return sideEffects ?? `${name} belongs to another system.`;
}
