import type { Limit } from './limit.js';
import type { Position } from './log.js';
import type { RecordWrite } from './records.js';
import type { SubscriptionState, WorkerInfo } from './subscriptions.js';

/** One failed attempt. */
export interface Failure {
  at: number;
  error: string;
  stack?: string | undefined;
  durationMs?: number | undefined;
}

/** What sets a delivery apart from a plain first one. */
export interface DeliveryNote {
  failures?: Failure[] | undefined;
  /** It was leased to a worker that died. */
  suspect?: boolean | undefined;
  /** It is a dead letter being replayed. */
  replay?: boolean | undefined;
  depth?: number | undefined;
  wantsReply?: boolean | undefined;
}

export interface Lease {
  token: string;
  /** The subscription's revision when it was claimed. */
  revision: number;
  /** As in a Page. Each event belongs to the subscription: its patterns and filter are already applied. */
  lines: Buffer;
  positions: Position[];
  /** By line index. */
  notes: Record<number, DeliveryNote>;
}

export type Outcome = { index: number } & (
  | { kind: 'done'; reply?: string | undefined }
  /** Handed back untried. */
  | { kind: 'release' }
  /** Not for workers with this one's `accepts`. It stays pending for others. */
  | { kind: 'decline' }
  /** It stays leased, and keeps these failures if the lease is lost. */
  | { kind: 'started'; failures: Failure[] }
  | { kind: 'retry'; afterMs: number; failures: Failure[] }
  /** Becomes a dead letter, unless the subscription's `dlq` is off. */
  | { kind: 'dead'; failures: Failure[] }
);

export interface WorkerIdentity extends WorkerInfo {
  subscription: string;
  /** Names what this worker's code can handle. Workers that differ here get each other's declined events. */
  accepts: string;
}

export const HEARTBEAT_MS = 2000;
/** A lease lasts the subscription's timeout and this much more after its last renewal. */
export const LEASE_GRACE_MS = 3500;

export interface Delivery {
  /**
   * Waits for due work: replays first, then retries, then the log. Gives nothing while the subscription is paused, nor,
   * if it is ordered, while a lease is open or a retry waits. Resolves to undefined on abort.
   */
  claim(worker: WorkerIdentity, limit: Limit, signal: AbortSignal): Promise<Lease | undefined>;
  /** Gives the state now and after each change; undefined once the subscription is gone. */
  watch(name: string, signal: AbortSignal): AsyncIterable<SubscriptionState | undefined>;
  /** Also the heartbeat. `position` is where the subscription could be created again without losing an event. */
  renew(worker: WorkerIdentity, tokens: string[]): Promise<{ lost: string[]; position?: Position | undefined }>;
  /** Any part of a lease at a time; sending an outcome twice is harmless. `writes` commit with it, or not at all. */
  settle(token: string, outcomes: Outcome[], writes?: RecordWrite[]): Promise<'ok' | 'lost'>;
  /** Signs off, and hands back whatever the worker still holds. */
  leave(worker: WorkerIdentity): Promise<void>;
}
