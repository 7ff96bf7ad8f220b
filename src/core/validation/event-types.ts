import type { Broker } from '../broker/broker.js';
import { compilePatterns, type TypeMatcher } from '../patterns/match.js';

export type JsonSchema = boolean | { [keyword: string]: unknown };

/** By field, or `*` for any: one message for all of its rules, or one for each rule. */
export type Messages = Record<string, string | Record<string, string>>;

/** What evt.yaml says of the events of one type or pattern. */
export interface EventType {
  /** Whether a publish key of `evt serve` may send it. */
  public?: boolean | undefined;
  description?: string | undefined;
  schema?: JsonSchema | undefined;
  /** Short rules, by field. */
  rules?: Record<string, string[]> | undefined;
  messages?: Messages | undefined;
}

/** By type or pattern. */
export type EventTypes = Record<string, EventType>;

/** All the types are one record, so that a publish learns of them in one read. */
export const TYPES_RECORD = { space: 'settings', key: 'types' };

/** Asking a server before every append would double the round trips. */
const SERVER_CACHE_MS = 1000;
export const NO_TYPES: EventTypes = {};

interface Known {
  readAt: number;
  text: string | undefined;
  types: EventTypes;
}

const known = new WeakMap<Broker, Known>();

/** Gives the same object for as long as the types stay the same. */
export async function readEventTypes(broker: Broker): Promise<EventTypes> {
  if (!broker.records) return NO_TYPES;
  const last = known.get(broker);
  const readAt = performance.now();
  if (last && !broker.traits.embedded && readAt - last.readAt < SERVER_CACHE_MS) return last.types;
  const text = (await broker.records.get(TYPES_RECORD.space, TYPES_RECORD.key))?.value;
  const current = known.get(broker);
  const types = text === undefined ? NO_TYPES : current?.text === text ? current.types : JSON.parse(text);
  known.set(broker, { readAt, text, types });
  return types;
}

/** For whoever has just changed them. */
export function forgetEventTypes(broker: Broker): void {
  known.delete(broker);
}

const publicMatchers = new WeakMap<EventTypes, TypeMatcher>();

/** Matches the types marked `public: true`; with none, nothing. Ask again for each request, as that is cheap. */
export async function publicTypes(broker: Broker): Promise<TypeMatcher> {
  const types = await readEventTypes(broker);
  let matcher = publicMatchers.get(types);
  if (!matcher) {
    const patterns = Object.keys(types).filter((pattern) => types[pattern]?.public);
    const matches = patterns.length === 0 ? () => false : compilePatterns(patterns);
    matcher = (type) => !isOwnType(type) && matches(type);
    publicMatchers.set(types, matcher);
  }
  return matcher;
}

/** evt's own events. No rule holds them up, and no pattern makes them public. */
export function isOwnType(type: string): boolean {
  return type.startsWith('evt.');
}
