import { type Broker, methodOf } from '../broker/broker.js';
import type { TypeSummary } from '../broker/log.js';
import { compilePatterns } from '../patterns/match.js';

/** Lists the event types that match the patterns, in name order. */
export async function listTypes(broker: Broker, patterns: readonly string[] = []): Promise<TypeSummary[]> {
  const matches = compilePatterns(patterns);
  const all = await methodOf(broker, 'reader', 'types', 'list event types')();
  return all.filter(({ type }) => matches(type)).sort((a, b) => (a.type < b.type ? -1 : 1));
}

/** Returns type names for hints and completion, or an empty list if the broker cannot list its types. */
export async function knownTypes({ reader }: Broker): Promise<string[]> {
  return (await reader?.typeNames?.()) ?? ((await reader?.types?.()) ?? []).map(({ type }) => type);
}
