import { EvtError } from '../errors.js';
import type { Failure } from './delivery.js';
import type { Limit } from './limit.js';
import type { Position } from './log.js';

export type LetterState = 'dead' | 'replaying' | 'resolved';

/** Names a letter as it was when it was listed; it goes stale once the letter is replayed. One line, no tabs. */
export type LetterRef = string;

/** The first delivery, or one replay, with its failed attempts. */
export interface Round {
  subscription: string;
  failures: Failure[];
  replayedAt?: number | undefined;
  resolvedAt?: number | undefined;
  /** The id of the edited event that this round delivered. */
  editedId?: string | undefined;
}

export interface Letter {
  /** The same through every replay. */
  id: string;
  ref: LetterRef;
  subscription: string;
  /** The shared queue that it is in. */
  queue?: string | undefined;
  /** The broker that it was taken from, and that a replay sends it back to. */
  origin?: string | undefined;
  state: LetterState;
  /** The last attempt's message. */
  error: string;
  attempts: number | null;
  failedAt: number;
  expiresAt?: number | undefined;
  /** Of the original in the log. */
  position?: Position | undefined;
  /** Compact CloudEvents JSON. Left out when the scope says so, and when the broker no longer has the event. */
  json?: string | undefined;
  /** On an operated broker, the native message as `packMessage` gives it. It is left out unless the scope asks for history. */
  message?: string | undefined;
  /** Oldest first. Left out unless the scope asks. */
  rounds?: Round[] | undefined;
}

export interface LetterScope {
  /** A subscription or a shared queue; otherwise all. */
  name?: string | undefined;
  /** Hints, which a broker may ignore, as core selects. */
  ids?: string[] | undefined;
  /** What the caller reads, least first. A broker may give more. */
  detail: 'summary' | 'event' | 'history';
}

export interface RefPage {
  subscription: string;
  refs: LetterRef[];
  /** How many expired letters were passed over. */
  expired: number;
}

export interface Replay {
  refs: LetterRef[];
  /** One for each ref: the edited event to deliver instead. */
  edited?: string[] | undefined;
  /** Another subscription than the one that failed. */
  to?: string | undefined;
  /** The operator accepts that other consumers receive them too, where the broker cannot single one out. */
  allConsumers?: boolean | undefined;
}

/** Letters that are in neither list were moved. */
export interface LetterResults {
  /** No longer as they were listed: someone else replayed or purged them. */
  stale: LetterRef[];
  /** Still dead letters or, with `unconfirmed`, letters of which nobody knows whether they were delivered. */
  failed: { ref: LetterRef; reason: string; unconfirmed?: boolean | undefined }[];
}

/**
 * How one step of a move ended for one letter. Undefined means that the step is done, and `stale` that someone else has
 * moved the letter. Otherwise the reason says why the step failed or, with `unconfirmed`, why nobody knows whether it did.
 */
export type MoveOutcome = undefined | 'stale' | { reason: string; unconfirmed?: boolean };

/** How far a batch had got when its broker failed. The letters in none of these counts were not tried. */
export type BatchCounts = Record<'moved' | 'failed' | 'stale' | 'unconfirmed', number>;

/** Something that a scan could not see or chose to leave out. */
export interface Omission {
  /** Whole sentences, with what to do about it. */
  why: string;
  /** Whether dead letters are missing, rather than messages that are probably not dead letters. */
  hidesLetters: boolean;
}

/** A scan that left something out ends with an error, so that no caller can take its letters for all of them. */
export function endScan(omissions: Omission[]): void {
  if (omissions.length > 0)
    throw new EvtError('failed', omissions.map(({ why }) => why).join(' '), { facts: { omissions } });
}

export interface Edit extends Pick<Letter, 'id' | 'ref' | 'message'> {
  /** The event that the operator wants delivered. */
  edited: string;
}

export type ImportedLetter = Pick<Letter, 'subscription' | 'error' | 'attempts' | 'failedAt'> & {
  json: string;
  rounds: Round[];
};

export interface DeadLetters {
  /** Letters in the state `dead`, expired or not, oldest failure first. Later failures are left out. See `endScan`. */
  scan(scope: LetterScope, limit: Limit, signal: AbortSignal): AsyncIterable<Letter[]>;
  /** A quicker scan of the unexpired letters, oldest first within each subscription. */
  refs?(name: string | undefined, limit: Limit, signal: AbortSignal): AsyncIterable<RefPage>;
  /** In any state, with its event and history. */
  get?(id: string): Promise<Letter | undefined>;
  /** Delivers each letter to one subscription, with fresh attempts. */
  replay(replay: Replay): Promise<LetterResults>;
  /** Gives each edited event as its consumer would get it. It throws if the message cannot carry one of the edits. */
  previewEdits?(edits: Edit[]): Promise<string[]>;
  remove?(refs: LetterRef[]): Promise<LetterResults>;
  /** Stores letters from elsewhere, outside the log. Gives how many were new. */
  put?(letters: ImportedLetter[]): Promise<number>;
}

/** The part of a broker that can tell how a replay ends. */
export interface Verification {
  /** What became of replayed letters: `dead` means that one failed again. */
  outcomes(refs: LetterRef[]): Promise<LetterState[]>;
}

/** A whole selection, before any of it moves. */
export interface IntendedMove {
  verb: 'replay' | 'purge';
  /** In pages, oldest first. It can be read more than once. */
  refs: Iterable<LetterRef[]>;
  edited: boolean;
  to?: string | undefined;
  verify?: boolean | undefined;
  allConsumers?: boolean | undefined;
}

export interface MoveReview {
  /** For the preview. */
  notes: string[];
  /** Whether letters go to another system's consumers, so that the careful rate applies. */
  foreign?: boolean | undefined;
  /** Names the consumers that did not fail the letters and would receive them too, in a sentence without its full stop. */
  otherConsumers?: string | undefined;
  /** The file in which the replayed letters are recorded, on a broker that can lose a replay. */
  record?: string | undefined;
}
