// Builds the `DeadLetters` part of a broker from an adapter that deals only in native messages.
import type { Broker } from '../broker/broker.js';
import {
  type DeadLetters,
  endScan,
  type Letter,
  type LetterScope,
  type MoveOutcome,
  type Omission,
} from '../broker/dead-letters.js';
import type { Takeover } from '../broker/taken.js';
import { letterRecord } from '../dead-letters/json-record.js';
import { moveBatch, refStartOf, refsByLocation, sendAccepted } from '../dead-letters/move-engine.js';
import { EvtError, invalid } from '../errors.js';
import { StoredEvent } from '../events/stored-event.js';
import { stringifyRecord } from '../json/values.js';
import { eventOfMessage } from '../messages/decode.js';
import { encodeEdit, previewEdit } from '../messages/encode-edit.js';
import { type Binding, type Message, packMessage, unpackMessage } from '../messages/message.js';
import type { Destination, NativeDeadLetters, NativeLetter, NativeTakeover, OutgoingLetter } from './port.js';

function letterOf(native: NativeLetter, binding: Binding, detail: LetterScope['detail']): Letter {
  const { location, key, message, ...letter } = native;
  return Object.assign(letter, {
    ref: refStartOf(location) + key,
    state: 'dead' as const,
    json: message && detail !== 'summary' ? eventOfMessage(message, binding).json : undefined,
    message: message && detail === 'history' ? packMessage(message) : undefined,
  });
}

function present(message: Message | undefined): Message {
  if (!message) throw invalid('The broker no longer has its message');
  return message;
}

export function letterParts<Held extends { key: string }>(
  native: NativeDeadLetters<Held>,
  binding: Binding,
  target: string,
): Pick<Broker, 'deadLetters' | 'takeover' | 'reviewMove'> {
  const { keys, get, remove, review, record, takeover } = native;

  async function send(letters: Held[], edits: (string | undefined)[], to: Destination): Promise<MoveOutcome[]> {
    const outgoingLetters = letters.map((letter, index): OutgoingLetter<Held> | string => {
      const json = edits[index];
      if (json === undefined) return { letter };
      try {
        return { letter, edited: encodeEdit(present(native.messageOf(letter)), StoredEvent.of(json), binding) };
      } catch (error) {
        if (error instanceof EvtError) return error.message;
        throw error;
      }
    });
    if (record) {
      const records = letters.map((letter) => letterRecord(letterOf(record.letterOf(letter), binding, 'event')));
      record.append(records.map((one) => `${stringifyRecord({ ...one, exportedFrom: target })}\n`).join(''));
    }
    return sendAccepted(outgoingLetters, (accepted) => native.send(accepted, to));
  }

  const deadLetters: DeadLetters = {
    async *scan(scope, limit, signal) {
      const omissions: Omission[] = [];
      for await (const letters of native.scan({ ...scope, limit, signal, omit: (one) => omissions.push(one) }))
        yield letters.map((letter) => letterOf(letter, binding, scope.detail));
      endScan(omissions);
    },
    previewEdits: async (edits) =>
      edits.map(({ id, message, edited }) => {
        try {
          const original = present(message === undefined ? undefined : unpackMessage(message));
          return previewEdit(original, StoredEvent.of(edited), binding).json;
        } catch (error) {
          throw error instanceof EvtError ? error.at(id) : error;
        }
      }),
    replay: ({ refs, edited, to, allConsumers }) =>
      moveBatch(refs, {
        fetch: native.fetch,
        withMessages: edited !== undefined,
        send: (letters, indexes) => send(letters, edited ? indexes.map((at) => edited[at]) : [], { to, allConsumers }),
        remove: remove && !native.sendRemoves ? (letters) => remove(letters, 'replay') : undefined,
      }),
  };
  if (remove)
    deadLetters.remove = (refs) => moveBatch(refs, { fetch: native.fetch, remove: (all) => remove(all, 'purge') });
  if (get)
    deadLetters.get = async (id) => {
      const letter = await get(id);
      return letter && letterOf(letter, binding, 'history');
    };
  if (keys)
    deadLetters.refs = async function* (name, limit, signal) {
      const omissions: Omission[] = [];
      for await (const page of keys({ name, detail: 'summary', limit, signal, omit: (one) => omissions.push(one) })) {
        const start = refStartOf(page.location);
        yield { subscription: page.subscription, refs: page.keys.map((key) => start + key), expired: 0 };
      }
      endScan(omissions);
    };

  const takeoverOf = ({ takeable, take, restore }: NativeTakeover<Held>): Takeover => ({
    takeable,
    take: (from, keep, signal) =>
      take(
        from,
        (letters) =>
          keep(
            letters.map(({ message, ...letter }) => ({
              ...letter,
              queue: from.queue,
              json: eventOfMessage(present(message), binding).json,
            })),
          ),
        signal,
      ),
    messagesOf: async (stored) => stored.map((one) => packMessage(present(native.messageOf(restore(one))))),
    sendBack: (stored, to) =>
      send(
        stored.map(restore),
        stored.map(({ edited }) => edited),
        { to },
      ),
  });

  return {
    deadLetters,
    ...(takeover && { takeover: takeoverOf(takeover) }),
    ...(review && {
      reviewMove({ refs, ...move }) {
        function* pages() {
          for (const page of refs) yield* refsByLocation(page);
        }
        return review({ ...move, pages: { [Symbol.iterator]: pages } });
      },
    }),
  };
}
