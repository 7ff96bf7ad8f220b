import { type Broker, cautionOf } from '../broker/broker.js';
import type { IntendedMove, LetterRef, MoveReview, Replay } from '../broker/dead-letters.js';
import { invalid } from '../errors.js';
import type { LetterPlan } from './plan.js';

const REFS_A_PAGE = 5000;

function* refsOf(plan: LetterPlan): Generator<LetterRef[]> {
  const take = plan.reader();
  for (let batch = take(REFS_A_PAGE); batch; batch = take(REFS_A_PAGE)) yield batch.refs;
}

/** Puts a selection to the broker before it is previewed. Throws if the broker refuses it. */
export async function reviewMove(
  broker: Broker,
  plan: LetterPlan,
  { verb, to, verify, allConsumers }: Pick<IntendedMove, 'verb' | 'to' | 'verify'> & Pick<Replay, 'allConsumers'>,
): Promise<MoveReview> {
  const notes = new Set<string>();
  for (const subscription of to === undefined ? plan.bySubscription.keys() : [to]) {
    const caution = await cautionOf(broker, verb, subscription);
    if (caution?.level === 'all-consumers' && !allConsumers)
      throw invalid(caution.why, caution.hint ?? 'Add --all-consumers to replay all the same.');
    if (caution) notes.add(caution.why);
  }
  const refs = { [Symbol.iterator]: () => refsOf(plan) };
  const review = await broker.reviewMove?.({ verb, refs, edited: plan.edited, to, verify, allConsumers });
  return { notes: [...notes, ...(review?.notes ?? [])], foreign: broker.traits.foreign || review?.foreign };
}
