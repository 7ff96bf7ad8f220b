// What a tap is bound to. A binding of its own would make unroutable messages routable, so it copies the others'.
import type { Caution } from '../../core/broker/broker.js';
import { EvtError, isKind, quoted } from '../../core/errors.js';
import type { Address } from './address.js';
import { type Binding, type Resource, type Routes, surveyRoutes } from './survey.js';
import { NAME_AN_EXCHANGE } from './writer.js';

export type TapBinding = Pick<Binding, 'source' | 'routing_key' | 'arguments'>;

/** Other kinds of exchange share messages out among their bindings, so a tap would take some for itself. */
function copiesToAll(exchange: Resource): boolean {
  const type = exchange.type === 'x-delayed-message' ? exchange.setting('delayed-type') : exchange.type;
  return ['direct', 'topic', 'fanout', 'headers'].includes(String(type));
}

/** Without the management API there are none. */
export async function routesIfKnown(address: Address): Promise<Routes | undefined> {
  try {
    return await surveyRoutes(address);
  } catch (error) {
    if (isKind(error, 'unsupported') || isKind(error, 'unreachable') || isKind(error, 'denied')) return undefined;
    throw error;
  }
}

export function checkTap({ exchange: name, tapsAll }: Address, routes: Routes | undefined): Caution | undefined {
  const known = [...(routes?.exchanges.keys() ?? [])].filter((other) => other !== '' && !other.startsWith('amq.'));
  const others =
    known.length === 0 ? '' : ` There is ${known.slice(0, 10).join(', ')}${known.length > 10 ? ' and more' : ''}.`;
  if (name === undefined || name === 'amq.default')
    return {
      level: 'no',
      why: 'A tail on RabbitMQ taps an exchange, and the default one cannot be tapped',
      hint: NAME_AN_EXCHANGE + others,
    };
  const harm = `messages that no queue is bound for stop reaching an alternate exchange, and are no longer returned to their publishers`;
  if (!routes)
    return {
      level: 'side-effects',
      why: `Without the management API (?management=URL) evt cannot copy the bindings of ${name}. While this tail runs, ${harm}. A consistent-hash or random exchange would lose a share of its messages.`,
    };
  const exchange = routes.exchanges.get(name);
  if (!exchange)
    throw new EvtError('not-found', `There is no exchange ${quoted(name)}`, { hint: others.trim() || undefined });
  if (!copiesToAll(exchange))
    return {
      level: 'no',
      why: `${name} is of type ${exchange.type}, so a tap could take messages away from its queues`,
    };
  return tapsAll ? { level: 'side-effects', why: `With tap=all, while this tail runs, ${harm}.` } : undefined;
}

/** Those of the exchange and, for what they do not let through, of its alternate exchanges. */
export function tapBindings(
  { exchange: name = '', tapsAll }: Address,
  routes: Routes | undefined,
  patterns: string[],
): TapBinding[] {
  const bindings: TapBinding[] = [];
  if (tapsAll || !routes) {
    // A direct exchange has no wildcard, so the types that are named are bound one by one.
    const exact = patterns.filter((pattern) => !/[*+>]/.test(pattern) && Buffer.byteLength(pattern) < 256);
    for (const key of ['#', ...exact]) bindings.push({ source: name, routing_key: key, arguments: {} });
  }
  const seen = new Set<Resource>();
  for (let exchange = routes?.exchanges.get(name); exchange && copiesToAll(exchange) && !seen.has(exchange); ) {
    seen.add(exchange);
    for (const { source, routing_key, arguments: given } of routes?.bindings.get(exchange.name) ?? [])
      bindings.push({ source, routing_key, arguments: given });
    const alternate = exchange.setting('alternate-exchange');
    exchange = alternate ? routes?.exchanges.get(String(alternate)) : undefined;
  }
  return bindings;
}
