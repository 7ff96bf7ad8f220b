import { EvtError } from '../errors.js';
import type { DeadLetters, IntendedMove, MoveReview, Verification } from './dead-letters.js';
import type { Delivery } from './delivery.js';
import type { Reader, Streams, Writer } from './log.js';
import type { Maintenance } from './maintenance.js';
import type { Records } from './records.js';
import type { Subscriptions } from './subscriptions.js';
import type { TakenLetters, Takeover } from './taken.js';
import type { Tracking } from './tracking.js';

/** What a broker may have. Core decides outcomes; these store them, in batches. */
export interface Parts {
  reader: Reader;
  writer: Writer;
  subscriptions: Subscriptions;
  deadLetters: DeadLetters;
  verification: Verification;
  takeover: Takeover;
  taken: TakenLetters;
  delivery: Delivery;
  records: Records;
  tracking: Tracking;
  streams: Streams;
  maintenance: Maintenance;
}

export interface Traits {
  /** Such as `the embedded broker` or `Redis Streams`. */
  name: string;
  /** Whether the resources are another system's, so that changing them takes more care. */
  foreign: boolean;
  /** Whether it runs inside this process, so that being open holds no connection. */
  embedded?: boolean;
  maxEventBytes: number;
  /** Whether `reader.open` takes `backward`. */
  readsBackward: boolean;
  /** For a missing `part` or `part.method`: why, and what there is instead. */
  lacks?: Record<string, string>;
}

export type Verb = 'tail' | 'publish' | 'list-letters' | 'replay' | 'purge' | 'pause' | 'seek';

/** What a verb would do to a resource besides its job, or why it cannot be done. */
export interface Caution {
  /** `notice` is safe, but the operator should know. */
  level: 'notice' | 'side-effects' | 'no';
  why: string;
  hint?: string;
}

export interface Broker extends Partial<Parts> {
  /** Where it is, fit to show: no password or key. */
  target: string;
  traits: Traits;
  readOnly?: boolean;
  /** Where operator changes are recorded, for a broker without `records`. */
  auditRecords?: Records;
  /** For a broker that has `takeover`: its own URL in one fixed spelling, with no user, password or key. */
  origin?: string;
  /** Throws to refuse a selection as a whole. */
  reviewMove?(move: IntendedMove): Promise<MoveReview | undefined>;
  /** Undefined means safe. A broker on which every verb is safe leaves this out. */
  check?(verb: Verb, resource?: string): Promise<Caution | undefined>;
  close(): Promise<void>;
}

function unsupported({ traits }: Broker, action: string, ...keys: string[]): EvtError {
  const hint = keys.map((key) => traits.lacks?.[key]).find(Boolean);
  return new EvtError('unsupported', `Cannot ${action} on ${traits.name}`, { hint });
}

/** A part of the broker, or a refusal. `action` completes "Cannot ...". */
export function partOf<Name extends keyof Parts>(broker: Broker, name: Name, action: string): Parts[Name] {
  const part = (broker as Partial<Parts>)[name];
  if (!part) throw unsupported(broker, action, name);
  return part;
}

/** An optional method of a part, or a refusal. */
export function methodOf<Name extends keyof Parts, Method extends keyof Parts[Name] & string>(
  broker: Broker,
  name: Name,
  method: Method,
  action: string,
): NonNullable<Parts[Name][Method]> {
  const part = broker[name] as Parts[Name] | undefined;
  const found = part?.[method];
  if (typeof found !== 'function') throw unsupported(broker, action, `${name}.${method}`, name);
  return found.bind(part);
}

/** Refuses a verb that the broker rules out. Gives whatever else the broker says about it. */
export async function cautionOf(broker: Broker, verb: Verb, resource?: string): Promise<Caution | undefined> {
  const caution = await broker.check?.(verb, resource);
  if (caution?.level === 'no') throw new EvtError('unsupported', caution.why, { hint: caution.hint });
  return caution;
}

/** Refuses a verb that the broker rules out. Gives the side effects, if any, to put to the operator. */
export async function sideEffectsOf(broker: Broker, verb: Verb, resource?: string): Promise<string | undefined> {
  const caution = await cautionOf(broker, verb, resource);
  return caution?.level === 'notice' ? undefined : caution?.why;
}
