import { type Broker, partOf } from '../broker/broker.js';
import type { SubscriptionInfo } from '../broker/subscriptions.js';
import { EvtError, quoted } from '../errors.js';
import { shortList } from '../short-list.js';

const byName = (a: Outline, b: Outline) => (a.name < b.name ? -1 : 1);

export async function listSubscriptions(broker: Broker): Promise<SubscriptionInfo[]> {
  const all = await partOf(broker, 'subscriptions', 'list subscriptions').list();
  return all.sort(byName);
}

export type Outline = Pick<SubscriptionInfo, 'name' | 'patterns' | 'definition'>;

/** Lists subscriptions in name order, and skips counting their events where the broker allows that. */
export async function outlineSubscriptions(broker: Broker): Promise<Outline[]> {
  const definitions = await broker.subscriptions?.definitions?.();
  if (!definitions) return broker.subscriptions ? listSubscriptions(broker) : [];
  return definitions
    .map((definition) => ({ name: definition.name, patterns: definition.patterns, definition }))
    .sort(byName);
}

/** Lists the named subscriptions that exist. One listing reads them all, so their counts are consistent. */
export async function listNamed(broker: Broker, names: Iterable<string>): Promise<SubscriptionInfo[]> {
  const subscriptions = partOf(broker, 'subscriptions', 'list subscriptions');
  const wanted = new Set(names);
  if (wanted.size > 1) return (await listSubscriptions(broker)).filter(({ name }) => wanted.has(name));
  const [only] = wanted;
  return only === undefined ? [] : subscriptions.list(only);
}

export async function findSubscription(broker: Broker, name: string): Promise<SubscriptionInfo> {
  const [found] = await partOf(broker, 'subscriptions', 'list subscriptions').list(name);
  if (found) return found;
  throw noSubscription(
    name,
    (await outlineSubscriptions(broker)).map((other) => other.name),
  );
}

export function noSubscription(name: string, known?: string[]): EvtError {
  const names = shortList(known ?? []) + (known && known.length > 10 ? ': see evt sub list' : '');
  const hint = known?.length ? `There is ${names}.` : known && 'Create one with: evt sub create NAME PATTERN';
  return new EvtError('not-found', `There is no subscription ${quoted(name)}`, { hint });
}
