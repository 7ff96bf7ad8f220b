// All that there is to know about a subscription is one message, its sheet, so that each change is one compare-and-set.
// What can grow without bound is set aside in messages that never change, which the sheet names by sequence number.
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import type { WorkerIdentity } from '../../../core/broker/delivery.js';
import type { SubscriptionState } from '../../../core/broker/subscriptions.js';
import { OPEN_OBJECT } from '../../../core/json/characters.js';
import type { Cursors, Range } from '../../../core/subscriptions/cursors.js';

/** One event on its way to the subscription. */
export interface DeliveryItem {
  position: number;
  level?: number | undefined;
  /** The message of the letter being replayed. */
  letter?: number | undefined;
  /** The message that holds its failed attempts. */
  failures?: number | undefined;
  suspect?: boolean | undefined;
  /** Marks of the kinds of worker that have declined it. */
  declined?: string[] | undefined;
  dueAt?: number | undefined;
  /** Until it is due, it holds an ordered subscription back. */
  retrying?: boolean | undefined;
}

/** In a lease, a plain first delivery of normal priority is just its position, and a settled one is null. */
export type Slot = DeliveryItem | number | null;

export interface StoredLease {
  worker: WorkerIdentity;
  expiresAt: number;
  slots: Slot[];
}

/** Waiting items that are set aside, with the least of each thing that they are chosen by. */
export interface Bundle {
  seq: number;
  /** How many are events, and not replays. */
  events: number;
  replays: number;
  dueAt: number;
  level: number;
  first: number;
  last: number;
  /** When its last retry is due. */
  heldUntil: number;
  /** The marks that all of them have. */
  declined: string[];
}

/** Changes to records that are committed, but may not be made yet. */
export interface Outbox {
  /** A record with a later sequence number has had its change. */
  since: number;
  /** Messages that each hold a list of writes. */
  writes: number[];
  /** A space to empty. */
  clear?: string | undefined;
}

export interface StoredState extends SubscriptionState, Cursors {
  /** Changes with a seek, so that all that was set aside before can be purged by its subject. */
  generation: number;
  /** Queued letters up to this message have been taken. */
  replayCursor: number;
  handled: number;
  /** For a temporary subscription. */
  expiresAt?: number | undefined;
  /** An event that a cursor has passed and that is not finished is in exactly one of the next three. */
  leases: Record<string, StoredLease>;
  waiting: DeliveryItem[];
  bundles: Bundle[];
  workers: Record<string, WorkerIdentity & { seenAt: number }>;
  /** What the log had dropped before the cursors reached it. A seek forgets it. */
  trimmed?: Range | undefined;
  outbox?: Outbox | undefined;
}

const PACKED_OVER = 16 * 1024;

/** Small values stay readable with any NATS tool. */
export function pack(value: object): Buffer {
  const json = Buffer.from(JSON.stringify({ value }));
  return json.length > PACKED_OVER ? Buffer.concat([Buffer.from('z'), deflateRawSync(json, { level: 1 })]) : json;
}

export function unpack<Value>(body: Buffer): Value {
  return JSON.parse((body[0] === OPEN_OBJECT ? body : inflateRawSync(body.subarray(1))).toString()).value as Value;
}

export function itemOf(slot: DeliveryItem | number): DeliveryItem {
  return typeof slot === 'number' ? { position: slot } : slot;
}

function openItems({ slots }: StoredLease): DeliveryItem[] {
  return slots.flatMap((slot) => (slot === null ? [] : [itemOf(slot)]));
}

export function leasedItems({ leases }: StoredState): DeliveryItem[] {
  return Object.values(leases).flatMap(openItems);
}

/** Ends a lease and makes its open events due again. It costs no attempt, but a dead worker's events become suspect. */
export function returnLease(subState: StoredState, token: string, workerDied: boolean): void {
  for (const item of openItems(subState.leases[token] as StoredLease))
    subState.waiting.push(workerDied ? { ...item, suspect: true } : item);
  delete subState.leases[token];
}

/** Of the events, replays apart, that a cursor has passed. */
export function firstUnfinished(subState: StoredState): number {
  const positions = [...leasedItems(subState), ...subState.waiting].flatMap(({ position, letter }) =>
    letter ? [] : [position],
  );
  return [...positions, ...subState.bundles.flatMap(({ events, first }) => (events > 0 ? [first] : []))].reduce(
    (a, b) => Math.min(a, b),
    Number.POSITIVE_INFINITY,
  );
}

/** From the first to the latest of what the log dropped untaken. `first` is the oldest event that it still has. */
export function trimmedOf({ cursors, trimmed }: StoredState, first: number): Range | undefined {
  const behind = Math.min(...cursors);
  return behind < first - 1 ? { after: trimmed?.after ?? behind, through: first - 1 } : trimmed;
}

export function isExpired({ expiresAt }: StoredState): boolean {
  return expiresAt !== undefined && expiresAt <= Date.now();
}

export function stateOf({ definition, pause, revision }: StoredState): SubscriptionState {
  return { definition, pause, revision };
}
