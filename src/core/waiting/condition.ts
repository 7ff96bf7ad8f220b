import { invalid } from '../errors.js';
import type { StoredEvent } from '../events/stored-event.js';
import type { EventTest } from '../filters/filter.js';
import { valueAt } from '../filters/values.js';
import { ABSENT, eventLocator, type Path } from '../json/navigate.js';
import { compilePatterns } from '../patterns/match.js';
import { normalizePattern } from '../patterns/pattern.js';

export const MOST_EXPECTED = 100;

/** Gives the value that ties an event to its flow, or undefined if it has none. */
export type Correlator = (event: StoredEvent) => string | undefined;

/** One event that is waited for. */
export interface Expected {
  /** What messages call it. */
  label: string;
  /** Covers every event that passes the test, so that the broker can leave out the rest. */
  pattern: string;
  test: EventTest;
  /** Without one, its event serves every flow. */
  correlator?: Correlator | undefined;
}

export interface Condition {
  /** Any one of them, an event of its own for each, or each in turn. */
  mode: 'any' | 'all' | 'sequence';
  expected: Expected[];
  /** With `any`: every match is given, until this is met. */
  until?: Condition | undefined;
}

export function expecting(text: string): Expected {
  const pattern = normalizePattern(text);
  const matches = compilePatterns([pattern]);
  return { label: pattern, pattern, test: (event) => matches(event.type) };
}

/** Reads an attribute or a data path. A path that is no attribute is looked for in the data. 17 and "17" are alike. */
export function correlatorOf(paths: readonly Path[]): Correlator {
  const locators = paths.map((path) => [eventLocator(path), eventLocator(['data', ...path])]);
  return ({ bytes, start }) => {
    const values: string[] = [];
    for (const [direct, inData] of locators) {
      let at = direct?.(bytes, start) ?? ABSENT;
      if (at === ABSENT) at = inData?.(bytes, start) ?? ABSENT;
      const value = at === ABSENT ? null : valueAt(bytes, at);
      if (value === null) return undefined;
      values.push(String(value));
    }
    return values.length === 1 ? values[0] : JSON.stringify(values);
  };
}

/** The same condition, in which the events must also share the values at these paths. */
export function correlated(condition: Condition, paths: readonly Path[]): Condition {
  if (paths.length === 0) return condition;
  if (condition.expected.some(({ correlator }) => correlator))
    throw invalid('The listen block has a "correlate" of its own, so no other can be added');
  const correlator = correlatorOf(paths);
  return { ...condition, expected: condition.expected.map((one) => ({ ...one, correlator })) };
}
