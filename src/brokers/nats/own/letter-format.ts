// A letter is one message, whose subject tells its state. It moves by being stored under its new subject and then
// deleted from the old one, so a crash between the two leaves a repeat and never a loss.
//
//   dead -> queued -> resolved
//    ^--------/
import type { Letter, LetterState, Round } from '../../../core/broker/dead-letters.js';
import type { Failure } from '../../../core/broker/delivery.js';
import { NEWLINE } from '../../../core/json/characters.js';
import type { Settings } from '../../../core/subscriptions/settings.js';
import { headerLines, type Message, type Outgoing } from '../wire/message.js';
import { storedEvent } from './event-format.js';
import { digest, type Store, tokenOf } from './layout.js';

export type LetterStatus = 'dead' | 'queued' | 'resolved';

/** What is left of `max_payload` for a letter's headers. */
const HEADER_ROOM = 256;
const SHORT_ERROR = 500;

export interface StoredLetter {
  /** `POSITION.HASH`, the end of its subject and of its id. The position of an imported letter is 0. */
  key: string;
  subscription: string;
  queue?: string | undefined;
  error: string;
  attempts: number | null;
  failedAt: number;
  /** Applies once its subscription is gone. */
  retentionMs: number;
  rounds: Round[];
  replayedAt?: number | undefined;
  /** The message that it was replayed from. */
  from?: number | undefined;
  editedId?: string | undefined;
  /** The event. Left out only when it does not fit and is in the log. */
  json?: string | undefined;
}

export function keyFor(position: number, identity: string): string {
  return `${position}.${digest(identity, position === 0 ? 16 : 8)}`;
}

export function positionOf({ key }: Pick<StoredLetter, 'key'>): number {
  return Number.parseInt(key, 10);
}

export function letterId(key: string): string {
  return `dl-${key.replace('.', '-')}`;
}

export function keyOfId(id: string): string | undefined {
  return /^dl-(\d+)-([\da-f]+)$/.exec(id)?.slice(1).join('.');
}

export function letterSubject(status: LetterStatus | '*', subscription: string | undefined, key = '*.*'): string {
  return `evt.letter.${status}.${subscription === undefined ? '*' : tokenOf(subscription)}.${key}`;
}

export function stateOfLetter({ subject }: Message): LetterState {
  const status = subject.split('.')[2] as LetterStatus;
  return status === 'queued' ? 'replaying' : status;
}

export function queueOf({ dlq }: Settings): string | undefined {
  return dlq === 'own' || dlq === 'off' ? undefined : dlq;
}

export function readLetter({ body }: Message): StoredLetter {
  const end = body.indexOf(NEWLINE);
  return { ...JSON.parse(body.toString('utf8', 0, end)), json: body.toString('utf8', end + 1) || undefined };
}

/** The first and the latest few, without stacks and with short errors. */
export function shortenedFailures(failures: Failure[], kept = 10): Failure[] {
  return failures.map((failure, index) => {
    const isShown = index === 0 || index >= failures.length - kept;
    return {
      at: failure.at,
      durationMs: failure.durationMs,
      error: isShown ? failure.error.slice(0, SHORT_ERROR) : '…',
    };
  });
}

/** Whether an event that is not in the log leaves room for its letter's history. */
export function fitsInLetter({ client }: Store, json: string): boolean {
  return Buffer.byteLength(json) <= client.maxPayload * 0.9;
}

/** What does not fit gives way: first a copy of an event that the log has, then the details of its history. */
export function letterMessage({ client }: Store, status: LetterStatus, letter: StoredLetter, id?: string): Outgoing {
  const { json, ...rest } = letter;
  const kept = positionOf(letter) === 0 || letter.editedId !== undefined ? json : undefined;
  const encode = (rounds: Round[], event = '') => Buffer.from(`${JSON.stringify({ ...rest, rounds })}\n${event}`);
  const fits = ({ length }: Buffer) => length <= client.maxPayload - HEADER_ROOM;
  let body = encode(letter.rounds, json);
  if (!fits(body)) body = encode(letter.rounds, kept);
  if (!fits(body))
    body = encode(
      letter.rounds.slice(-5).map((round) => ({ ...round, failures: shortenedFailures(round.failures.slice(-100)) })),
      kept,
    );
  return {
    subject: letterSubject(status, letter.subscription, letter.key),
    headers: headerLines({ 'Nats-Msg-Id': id }),
    body,
  };
}

/** Fills in the events that were left to the log. */
export async function withEvents(store: Store, letters: StoredLetter[]): Promise<void> {
  const bare = letters.filter(({ json }) => json === undefined);
  const found = await store.log.getAll(bare.map((letter) => ({ seq: positionOf(letter) })));
  for (const [index, letter] of bare.entries()) letter.json = found[index] && storedEvent(found[index]).json;
}

function refOf(seq: number, { key, subscription }: StoredLetter): string {
  return `${seq} ${tokenOf(subscription)} ${key}`;
}

/** `retentionMs` is that of its subscription now. Retention counts from when the message was stored. */
export function letterOf(message: Message, stored: StoredLetter, retentionMs = stored.retentionMs): Letter {
  const { key, subscription, queue, error, attempts, failedAt, json, rounds } = stored;
  const state = stateOfLetter(message);
  const position = positionOf(stored);
  return {
    id: letterId(key),
    ref: refOf(message.seq, stored),
    subscription,
    queue,
    state,
    error,
    attempts,
    failedAt,
    expiresAt: state === 'dead' ? message.time + retentionMs : undefined,
    position: position === 0 ? undefined : String(position),
    json,
    rounds,
  };
}
