import type { Selection } from '../filters/selection.js';
import type { SettingLayers } from '../subscriptions/settings.js';
import type { Position, Start } from './log.js';

export interface Pause {
  at: number;
  by: string;
  reason?: string | undefined;
  /** It ends by itself at this time. */
  until?: number | undefined;
}

/** One of evt's own subscriptions. */
export interface Definition extends Selection {
  name: string;
  subscriberId: string;
  subscribedAt: number;
  role: 'subscription' | 'reactor' | 'projector';
  /** Whether it ends with its process: it expires once no worker has been heard from for a minute. */
  temporary: boolean;
  layers: SettingLayers;
}

export interface SubscriptionState {
  definition: Definition;
  /** As stored: see `activePause`. */
  pause?: Pause | undefined;
  /** Grows with each change of the definition, a pause, a resume or a seek. */
  revision: number;
}

export interface WorkerInfo {
  id: string;
  host: string;
  pid: number;
  startedAt: number;
  /** Workers with the same value can see each other's process ids. */
  processSpace?: string | undefined;
}

/** Failures that evt cannot count, and that must therefore not pass for none. */
export interface Uncounted {
  /** A sentence without its full stop. */
  why: string;
  /** How many dead letters there are signs of. Without a number, there may be any number. */
  suspected?: number | undefined;
  /** The shared dead-letter queue whose own row counts them. */
  countedIn?: string | undefined;
}

/** A number that the broker cannot tell is null, never 0. */
export interface SubscriptionInfo {
  name: string;
  patterns: string[];
  /** For evt's own subscriptions. */
  definition?: Definition | undefined;
  /** Only while it holds. */
  pause?: Pause | undefined;
  /** Every matching event that is not yet finished or dead, those in flight included. */
  pending: number | null;
  /** False when `pending` is an upper bound or an estimate. */
  pendingExact: boolean;
  inFlight: number | null;
  /** Dead letters that have not expired. */
  dead: number | null;
  /** False when `dead` is an estimate. */
  deadExact?: boolean | undefined;
  /** What the counts may leave out. */
  uncounted?: Uncounted | undefined;
  expired: number | null;
  /** A running total of finished events. */
  handled: number | null;
  /** When the event that has waited longest arrived. */
  oldestPendingAt: number | null;
  workers: number | null;
  workerList?: WorkerInfo[] | undefined;
  /** Nothing at or before it is pending, replays apart. */
  position?: Position | undefined;
  /** Where the log lost events, by a limit or a purge, before this had read them. A seek forgets it. */
  dropped?: { first: Position; last: Position } | undefined;
  /** What else the broker says about it, to show as it is. */
  details?: Record<string, string | number | boolean> | undefined;
}

/** What a seek would do. */
export interface SeekPreview {
  /** The place itself, so that later arrivals do not move it. */
  to: Start;
  /** Pending events that would never be delivered. */
  skipped: number | null;
  /** Events that would be delivered again, or for the first time. */
  replayed: number | null;
  exact: boolean;
  /** What this seek does besides moving the subscription, where that depends on the place. */
  sideEffects?: string | undefined;
}

export interface Subscriptions {
  /** All of them, or the one named. */
  list(name?: string): Promise<SubscriptionInfo[]>;
  /** Of evt's own subscriptions, without counting anything. */
  definitions?(): Promise<Definition[]>;
  get?(name: string): Promise<SubscriptionState | undefined>;
  /**
   * Creates it at `from`, or replaces the one at `revision`. False when someone else got there first. A changed
   * selection takes effect from the log's end.
   */
  put?(definition: Definition, when: { from: Start } | { revision: number }): Promise<boolean>;
  /** Keeps its dead letters. */
  remove?(name: string): Promise<void>;
  /** Without a pause, resumes. */
  pause?(name: string, pause: Pause | undefined): Promise<void>;
  previewSeek?(name: string, to: Start): Promise<SeekPreview>;
  /** Voids leases and retries, and keeps dead letters. `clear` names a space of records to empty in the same step. */
  seek?(name: string, to: Start, clear?: string): Promise<void>;
}

export const TEMPORARY_LIFE_MS = 60_000;

export function activePause(pause: Pause | undefined, now = Date.now()): Pause | undefined {
  return pause?.until !== undefined && pause.until <= now ? undefined : pause;
}
