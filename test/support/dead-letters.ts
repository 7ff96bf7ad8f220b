import { onTestFinished } from 'vitest';
import { planLetters } from '../../src/core/dead-letters/plan.js';
import { PermanentError } from '../../src/core/delivery/failures.js';
import { failPending, fill, open, subscribe, testSignal } from './broker.js';

/** Opens a broker (by default the commands' store) on which events 1 to `count` are dead letters of `billing`. */
export async function withDead(count: number, { url = undefined, errorOf = undefined, draft = {}, ...rest } = {}) {
  const broker = await open(url);
  await subscribe(broker, 'billing', rest);
  await fill(broker, count, draft);
  await failPending(broker, 'billing', errorOf);
  return broker;
}

export async function planned(broker, selector = {}, edit = undefined) {
  const plan = await planLetters(broker, selector, testSignal(), edit);
  onTestFinished(() => plan.close());
  return plan;
}

/** Returns a handler that throws a permanent error for each event whose numeric id satisfies `test`. */
export function failingOn(test: (n: number) => boolean) {
  return ({ stored }) => {
    if (test(Number(stored.id))) throw new PermanentError(`Still broken for order-${stored.id}`);
  };
}
