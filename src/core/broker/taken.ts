// Dead letters that cannot be listed where they are, and so are taken into the embedded store.

import type { Letter, LetterRef, LetterScope, MoveOutcome } from './dead-letters.js';
import type { Limit } from './limit.js';

export interface Takeable {
  queue: string;
  count: number | null;
  /** For the preview, after the queue's name. */
  note?: string | undefined;
}

/** A message as the embedded store keeps it. */
export interface StoredMessage {
  body: Buffer;
  /** Its headers and whatever else sending it back needs, in the adapter's own spelling. It never holds a password. */
  envelope: string;
}

export interface TakenLetter
  extends StoredMessage,
    Pick<Letter, 'subscription' | 'error' | 'attempts' | 'failedAt' | 'rounds'> {
  queue: string;
  json: string;
  /** Where the broker gives each message an id of its own: a letter taken twice, after a crash, is then kept once. */
  nativeId?: string | undefined;
}

export interface KeptMessage extends StoredMessage {
  ref: LetterRef;
  origin: string;
  subscription: string;
  /** The event that the letter is listed with. */
  event: string;
}

/** The part of a broker whose dead letters can be taken out and sent back later. */
export interface Takeover {
  /** The queues that `take` would empty for a subscription or a queue, or all. It touches no message. */
  takeable(name: string | undefined): Promise<Takeable[]>;
  /** Takes up to `most` letters out of a queue, oldest first. A batch is removed only once `keep` has resolved. */
  take(
    from: { queue: string; most: number },
    keep: (letters: TakenLetter[]) => Promise<void>,
    signal: AbortSignal,
  ): Promise<void>;
  /** Gives each taken letter's message in the form of `Letter.message`. */
  messagesOf(letters: KeptMessage[]): Promise<string[]>;
  /** Sends each taken letter, or its edited event, to the subscription that failed or to the one named. */
  sendBack(letters: (KeptMessage & { edited?: string | undefined })[], to: string | undefined): Promise<MoveOutcome[]>;
}

/** Starts the id of a taken letter, which is also its ref. */
export const TAKEN_PREFIX = 'taken-';

/** The part of the embedded store that keeps letters taken from other brokers. */
export interface TakenLetters {
  /** Resolves once they are on disk. */
  keep(origin: string, letters: TakenLetter[]): Promise<void>;
  /** Without an origin, those of every broker. */
  scan(
    scope: LetterScope & { origin?: string | undefined },
    limit: Limit,
    signal: AbortSignal,
  ): AsyncIterable<Letter[]>;
  get(id: string, origin: string | undefined): Promise<Letter | undefined>;
  counts(origin: string): Promise<{ subscription: string; queue: string; count: number }[]>;
  /** The brokers that these letters came from. */
  origins(refs: LetterRef[]): Promise<string[]>;
  /** In order, up to about a megabyte of them. `read` says how many refs that covers; missing letters are left out. */
  messages(refs: LetterRef[]): Promise<{ messages: KeptMessage[]; read: number }>;
  /** Gives those that were already gone. */
  forget(refs: LetterRef[]): Promise<LetterRef[]>;
  /** Waits until no other process is moving taken letters. It gives the function that lets the others go on. */
  lock(): Promise<() => void>;
}
