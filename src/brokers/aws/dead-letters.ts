import type { DeadLetters, LetterRef, LetterResults } from '../../core/broker/dead-letters.js';
import { EvtError } from '../../core/errors.js';
import { Turnstile } from '../../core/time/turnstile.js';
import { forEachItem } from './clients.js';
import { Courier } from './courier.js';
import { Hand } from './hand.js';
import { type Parcel, readLetter } from './letter.js';
import { listingCaution, obstacleOf, pagesOf } from './listing.js';
import { Queue, type Refusal } from './queue.js';
import { taking } from './take.js';
import type { Region } from './topology.js';

/** How long letters stay hidden after one step of a replay, in case another step follows. */
const LINGER_MS = 2000;
/** Bounds the bodies in memory, and the duplicates that a crash can leave. */
const LETTERS_A_STEP = 50;
const QUEUES_AT_ONCE = 4;

/** Does its work on each letter, and gives why not for those that must stay. */
type Step = (letters: { ref: LetterRef; parcel: Parcel }[]) => Promise<Refusal[]>;

export function awsDeadLetters(region: Region): { deadLetters: DeadLetters; close(): Promise<void> } {
  const courier = new Courier(region);
  /** By the queue's URL. */
  const hands = new Map<string, Hand>();
  let lingering: NodeJS.Timeout | undefined;
  const turns = new Turnstile();

  /** What one piece of work holds is hidden from another, so they take turns. */
  function inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    return turns.run(() => {
      clearTimeout(lingering);
      return work();
    });
  }

  async function letGo(): Promise<void> {
    const open = [...hands.values()];
    hands.clear();
    await Promise.all(open.map((hand) => hand.close()));
  }

  async function moveSome(url: string, ids: string[], step: Step, { stale, failed }: LetterResults): Promise<void> {
    const topology = await region.topology();
    const hand = hands.get(url) ?? new Hand(await Queue.at(region.clients.sqs, url));
    hands.set(url, hand);
    const refOf = (id: string) => `${url} ${id}`;
    await hand.withSecured(ids, async (secured, othersHideSome) => {
      for (const id of ids.filter((wanted) => !secured.includes(wanted))) {
        if (othersHideSome) failed.push({ ref: refOf(id), reason: `Another reader of ${hand.queue.name} hides it` });
        else stale.push(refOf(id));
      }
      const refusals = await step(
        secured.map((id) => ({ ref: refOf(id), parcel: readLetter(hand.message(id), hand.queue, topology).parcel })),
      );
      // Deleted last: a crash before this leaves a duplicate, never a loss.
      const done = secured.filter((_, index) => refusals[index] === undefined);
      const kept = await hand.delete(done);
      for (const [index, id] of secured.entries()) {
        const notDeleted = kept[done.indexOf(id)];
        const reason = refusals[index] ?? (notDeleted && `It could not be deleted afterwards: ${notDeleted}`);
        if (reason !== undefined) failed.push({ ref: refOf(id), reason });
      }
    });
  }

  function move(refs: LetterRef[], step: Step): Promise<LetterResults> {
    return inTurn(async () => {
      const results: LetterResults = { stale: [], failed: [] };
      try {
        for (let at = 0; at < refs.length; at += LETTERS_A_STEP) {
          const places = refs.slice(at, at + LETTERS_A_STEP).map((ref) => ref.split(' ') as [url: string, id: string]);
          for (const url of new Set(places.map(([queue]) => queue))) {
            const ids = places.flatMap(([queue, id]) => (queue === url ? [id] : []));
            await moveSome(url, ids, step, results);
          }
        }
        return results;
      } finally {
        lingering = setTimeout(() => inTurn(letGo), LINGER_MS);
      }
    });
  }

  const deadLetters: DeadLetters = {
    async *scan(scope, limit, signal) {
      const queues = await region.deadLetterQueues(scope.name);
      const caution = listingCaution(queues, scope.name);
      if (caution?.level === 'no') throw new EvtError('unsupported', caution.why, { hint: caution.hint });
      const looking = queues.filter((queue) => !obstacleOf(queue)).map((queue) => new Hand(queue));
      try {
        await inTurn(async () => {
          await letGo();
          const look = (hand: Hand) => hand.gather(undefined, signal).finally(() => hand.release());
          await forEachItem(looking, look, QUEUES_AT_ONCE);
        });
        if (!signal.aborted) yield* pagesOf(looking, await region.topology(), scope, limit);
      } finally {
        for (const hand of looking) await hand.close();
      }
    },
    replay({ refs, edited, to }) {
      const edits = new Map(edited?.map((json, index) => [refs[index], json]));
      return move(refs, (letters) =>
        courier.deliver(letters.map(({ ref, parcel }) => ({ parcel, to, edited: edits.get(ref) }))),
      );
    },
    remove: (refs) => move(refs, async () => []),
    ...taking(region, courier),
  };
  return { deadLetters, close: () => inTurn(letGo) };
}
