// Dead letters that cannot be listed where they are, and so are taken into the embedded store.
import type { Limit } from './broker.js';
import type { Letter, LetterRef, LetterScope } from './dead-letters.js';

export interface Takeable {
  queue: string;
  count: number | null;
  /** For the preview, after the queue's name. */
  note?: string | undefined;
}

/** A message as its broker had it. */
export interface NativeMessage {
  body: Buffer;
  /** Its headers and whatever else sending it home needs, in the adapter's own spelling. Never a password. */
  envelope: string;
}

export interface TakenLetter
  extends NativeMessage,
    Pick<Letter, 'subscription' | 'error' | 'attempts' | 'failedAt' | 'rounds'> {
  queue: string;
  json: string;
  /** Where the broker gives each message an id of its own: a letter taken twice, after a crash, is then kept once. */
  nativeId?: string | undefined;
}

export interface Homecoming extends NativeMessage {
  /** The one that failed, unless the operator named another. */
  subscription: string;
  /** The edited event to send instead of the body. */
  edited?: string | undefined;
}

export interface KeptMessage extends NativeMessage {
  ref: LetterRef;
  origin: string;
  subscription: string;
}

/** Starts the id of a taken letter, which is also its ref. */
export const TAKEN_PREFIX = 'taken-';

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
}
