// How letters come to be, and how a replay's end is written into their history.

import type { Round } from '../../../core/broker/dead-letters.js';
import type { Failure } from '../../../core/broker/delivery.js';
import { newId } from '../../../core/events/prepare.js';
import type { Settings } from '../../../core/subscriptions/settings.js';
import type { Outgoing } from '../wire/message.js';
import { GETS_AT_ONCE } from '../wire/stream.js';
import type { Store } from './layout.js';
import {
  keyFor,
  type LetterStatus,
  letterMessage,
  letterSubject,
  queueOf,
  readLetter,
  type StoredLetter,
  withEvents,
} from './letter-format.js';
import type { DeliveryItem } from './subscription-state.js';

export interface FinalOutcome {
  item: DeliveryItem;
  failures: Failure[];
  /** Only a replay ends with a letter that is resolved. */
  resolved: boolean;
  /** The same each time this ending is stored, so that it is stored once. */
  id?: string;
}

/** Comes before the sheet changes. An event that dies again, after a replay or a seek, stays the same letter. */
export async function recordLetters(
  store: Store,
  subscription: string,
  settings: Settings,
  finalOutcomes: FinalOutcome[],
): Promise<void> {
  for (let at = 0; at < finalOutcomes.length; at += GETS_AT_ONCE) {
    const some = finalOutcomes.slice(at, at + GETS_AT_ONCE);
    const keyOf = ({ position }: DeliveryItem) => keyFor(position, subscription);
    const on = (status: LetterStatus, item: DeliveryItem) => ({
      last_by_subj: letterSubject(status, subscription, keyOf(item)),
    });
    const fromLog = some.filter(({ item }) => !item.letter);
    const [found, queued] = await Promise.all([
      store.letters.getAll(some.map(({ item }) => (item.letter ? { seq: item.letter } : on('dead', item)))),
      store.letters.getAll(fromLog.map(({ item }) => on('queued', item))),
    ]);
    const besideReplay = new Set(fromLog.filter((_, index) => queued[index]));
    const moves: [FinalOutcome, StoredLetter][] = [];
    const left: number[] = [];
    for (const [index, ending] of some.entries()) {
      const { item, failures, resolved } = ending;
      const known = found[index] && readLetter(found[index]);
      if (item.letter && !known) continue;
      // A replay that was cut short may have left the dead letter too.
      if (item.letter) left.push(item.letter, ...(known?.from ? [known.from] : []));
      const replay = item.letter ? { replayedAt: known?.replayedAt, editedId: known?.editedId } : {};
      const round: Round = { subscription, failures, ...replay, resolvedAt: resolved ? Date.now() : undefined };
      const { error, at: failedAt } = failures.at(-1) ?? { error: '', at: Date.now() };
      const death = {
        // After a seek it can die beside its own replay, which may be edited and must not be overwritten by this one's.
        key: known?.key ?? (besideReplay.has(ending) ? keyFor(item.position, ending.id ?? newId()) : keyOf(item)),
        subscription,
        queue: queueOf(settings),
        retentionMs: settings.dlqRetentionMs,
        error,
        failedAt,
        attempts: failures.length,
      };
      const rounds = [...(known?.rounds ?? []), round];
      moves.push([ending, resolved && known ? { ...known, rounds } : { ...known, ...death, rounds }]);
    }
    await withEvents(
      store,
      moves.map(([, letter]) => letter),
    );
    await store.letters.publish(
      moves.map(
        ([{ resolved, id }, letter]): Outgoing => letterMessage(store, resolved ? 'resolved' : 'dead', letter, id),
      ),
    );
    await store.letters.delete(left);
  }
}
