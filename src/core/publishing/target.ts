import type { Broker } from '../broker/broker.js';
import { invalid } from '../errors.js';
import { compilePatterns } from '../patterns/match.js';
import { findSubscription } from '../subscriptions/find.js';

/** Throws if an event of this type could never reach the target subscription. */
export async function checkTarget(broker: Broker, name: string, type: string): Promise<void> {
  const { patterns } = (await broker.subscriptions?.get?.(name))?.definition ?? (await findSubscription(broker, name));
  if (!compilePatterns(patterns)(type))
    throw invalid(`${name} takes ${patterns.join(', ')}, so it would never receive ${type}`);
}
