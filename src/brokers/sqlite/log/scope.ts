import type { Selection } from '../../../core/filters/selection.js';
import { compilePatterns, prefixesOf, type TypeMatcher } from '../../../core/patterns/match.js';
import type { Store } from '../storage/store.js';

/** One combination of event type, priority level and target. The log is indexed by kind. */
export interface Kind {
  id: number;
  type: string;
  level: number;
  /** The name of the one subscription that the kind's events are addressed to, or an empty string. */
  target: string;
  /** The kind's event count when this process first read it. The count goes stale, so it only guides query plans. */
  appended: number;
  /** The sum of `appended` over this kind and all earlier kinds. */
  appendedSoFar: number;
}

const WORTH_THE_INDEX = 500;

const newKindList = (): Kind[] => [];

/** Returns every kind, in order of id from 1. Kinds are permanent, so a process reads each from the store once. */
export function allKinds(store: Store): readonly Kind[] {
  const kinds = store.cached(newKindList);
  for (const kind of store.rows<Kind>(
    'SELECT id, type, level, target, appended, 0 AS appendedSoFar FROM kinds WHERE id > ? ORDER BY id',
    kinds.length,
  ))
    kinds.push(Object.assign(kind, { appendedSoFar: kind.appended + (kinds.at(-1)?.appendedSoFar ?? 0) }));
  return kinds;
}

export interface KindSet {
  /** The ids of the set's kinds, as a JSON array. */
  json: string;
  size: number;
  /** A JSON array of the ids outside the set, present only when the set holds most kinds. */
  others?: string | undefined;
  /** Whether the set holds every kind in the store. */
  complete: boolean;
  /** The approximate fraction of the log's events that the set covers, from 0 to 1. */
  share: number;
}

/** The part of a selection that the log's indexes can answer, as opposed to filters on an event's content. */
export class Scope {
  readonly stream: string | undefined;
  readonly category: string | undefined;
  private readonly matchesType: TypeMatcher;
  private readonly patterns: string[];
  private readonly ids: number[] = [];
  private examined = 0;
  private appended = 0;
  private set: KindSet = { json: '[]', size: 0, complete: true, share: 0 };

  constructor(
    { patterns, stream, category }: Selection,
    private readonly admits: (kind: Kind) => boolean = () => true,
  ) {
    this.matchesType = compilePatterns(patterns);
    this.patterns = patterns;
    this.stream = stream;
    this.category = category;
  }

  includes(kind: Kind): boolean {
    return this.matchesType(kind.type) && this.admits(kind);
  }

  kinds(store: Store): KindSet {
    const kinds = allKinds(store);
    if (this.examined === kinds.length) return this.set;
    for (const kind of this.candidates(store, kinds)) {
      if (!this.includes(kind)) continue;
      this.ids.push(kind.id);
      this.appended += kind.appended;
    }
    this.examined = kinds.length;
    const size = this.ids.length;
    this.set = {
      json: JSON.stringify(this.ids),
      size,
      others:
        size > kinds.length / 2
          ? JSON.stringify(kinds.filter((kind) => !this.includes(kind)).map(({ id }) => id))
          : undefined,
      complete: size === kinds.length,
      share: this.appended / (kinds.at(-1) as Kind).appendedSoFar,
    };
    return this.set;
  }

  /** Returns the kinds that this scope has yet to test. A long list is first narrowed by the patterns' prefixes. */
  private candidates(store: Store, kinds: readonly Kind[]): readonly Kind[] {
    const prefixes = kinds.length - this.examined > WORTH_THE_INDEX ? prefixesOf(this.patterns) : [''];
    if (prefixes.includes('')) return kinds.slice(this.examined);
    // "/" sorts right after ".", so this range covers the prefix and every type below it.
    const query = `SELECT id FROM kinds WHERE type >= @prefix AND type < @prefix || '/' AND +id > @examined`;
    const ids = prefixes.flatMap((prefix) => store.values<number>(query, { prefix, examined: this.examined }));
    return [...new Set(ids)].map((id) => kinds[id - 1] as Kind);
  }
}
