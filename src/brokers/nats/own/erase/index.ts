import type { Erasure, LetterCopies } from '../../../../core/broker/maintenance.js';
import { erasedJson } from '../../../../core/events/erased.js';
import { recordWithDetail } from '../../../../core/messages/record.js';
import type { Message } from '../../wire/message.js';
import { Scanner, scan } from '../../wire/scanner.js';
import { GETS_AT_ONCE } from '../../wire/stream.js';
import { expectUnreplaced } from '../compare-and-set.js';
import { handlingOf, storedEvent, versionMarkerHeaders } from '../event-format.js';
import type { Store } from '../layout.js';
import { currentMessageOf, keyOfId, letterId, positionOf, readLetter, withEvents } from '../letter-format.js';
import { lettersWithKey } from '../letter-search.js';
import { replySubject } from '../settle.js';
import type { StateStores } from '../state-store.js';
import { dropDeliveries } from './deliveries.js';
import { ErasedEvents, recordErased } from './erased-events.js';

const OVERWRITE = { overwrite: true };

export async function letterCopies(store: Store, after = '0'): Promise<LetterCopies> {
  const through = await store.letters.head();
  const scanner = new Scanner(store.letters);
  const { messages, reached } = await scanner.read({ after: Number(after), through }).finally(() => scanner.close());
  const stored = messages.map(readLetter);
  // A letter stored without its event has a very large event, so the page ends at that letter to limit memory.
  const bare = stored.findIndex(({ json }) => json === undefined);
  const page = bare === -1 ? stored : stored.slice(0, bare + 1);
  const last = messages[bare]?.seq ?? reached;
  await withEvents(store, page);
  const letters = page.flatMap((letter) => {
    const { key, json, editedId, rounds } = letter;
    const isEdited = [editedId, ...rounds.map((round) => round.editedId)].some((id) => id !== undefined);
    const isOutsideLog = isEdited || positionOf(letter) === 0;
    const message = recordWithDetail(currentMessageOf(letter), 'outline');
    return json === undefined ? [] : [{ id: letterId(key), json, message, isEdited, isOutsideLog }];
  });
  return { letters, resumeAfter: last < through ? String(last) : undefined };
}

/** The log's messages are deleted last, so that a run after an interruption selects the same events again. */
export async function erase(store: Store, stateStores: StateStores, { positions, letters }: Erasure): Promise<void> {
  for (const key of letters.flatMap((id) => keyOfId(id) ?? []))
    await store.letters.delete(
      (await lettersWithKey(store, key)).map(({ seq }) => seq),
      OVERWRITE,
    );
  if (positions.length === 0) return;
  const seqs = positions.map(Number);
  for (let at = 0; at < seqs.length; at += GETS_AT_ONCE) {
    const found = await store.log.getAll(seqs.slice(at, at + GETS_AT_ONCE).map((seq) => ({ seq })));
    const messages = found.filter((message) => message !== undefined);
    await recordErased(store, messages);
    await keepVersions(store, messages);
  }
  await dropDeliveries(store, stateStores, await ErasedEvents.read(store));
  const replies = await store.replies.getAll(seqs.map((seq) => ({ last_by_subj: replySubject(seq) })));
  await store.replies.delete(
    replies.flatMap((reply) => reply?.seq ?? []),
    OVERWRITE,
  );
  await store.log.delete(seqs, OVERWRITE);
}

/** A stream's version is read from its last message, so a marker with that version follows a last message that goes. */
async function keepVersions({ log }: Store, messages: Message[]): Promise<void> {
  // The server refuses the marker of any message that is not its stream's last.
  await log.publish(
    messages.flatMap((message) => {
      const { subject, seq } = message;
      const { version } = handlingOf(message);
      if (version === undefined) return [];
      const headers = versionMarkerHeaders(version) + expectUnreplaced(seq);
      return [{ subject, headers, body: Buffer.from(erasedJson(storedEvent(message))) }];
    }),
  );
}

/** Removes what workers have stored about erased events since they were selected. */
export async function finishErasing(store: Store, stateStores: StateStores): Promise<void> {
  const erased = await ErasedEvents.read(store);
  await dropDeliveries(store, stateStores, erased);
  const range = { after: 0, through: erased.isEmpty ? 0 : await store.letters.head() };
  for await (const messages of scan(store.letters, range, { headersOnly: true })) {
    const seqs: number[] = [];
    for (const { seq, subject } of messages) if (await erased.has(Number(subject.split('.').at(-2)))) seqs.push(seq);
    await store.letters.delete(seqs, OVERWRITE);
  }
}
