import { type Broker, partOf } from '../broker/broker.js';
import type { Letter, LetterRef } from '../broker/dead-letters.js';
import { checkScopeName, type LeftOut, type LetterSelector, selectLetters } from './select.js';
import { Spool } from './spool.js';

const REFS_A_PAGE = { count: 5000, bytes: 1024 * 1024 };

export interface LetterBatch {
  refs: LetterRef[];
  edited?: string[] | undefined;
}

/** The letters that were selected at one moment. Later arrivals are never added. Close it when done. */
export class LetterPlan {
  count = 0;
  readonly bySubscription = new Map<string, number>();
  readonly leftOut: LeftOut = { expired: 0 };
  private readonly spool = new Spool();

  constructor(readonly selector: LetterSelector) {}

  add(subscriptions: Iterable<[name: string, count: number]>, batch: LetterBatch): void {
    for (const [name, count] of subscriptions)
      this.bySubscription.set(name, (this.bySubscription.get(name) ?? 0) + count);
    this.count += batch.refs.length;
    this.spool.add([batch.refs.join('\t'), ...(batch.edited ?? [])].join('\n'));
  }

  /** Gives a function that takes up to so many of the letters, oldest first, and undefined when none is left. */
  reader(): (most: number) => LetterBatch | undefined {
    const pages = this.spool[Symbol.iterator]();
    let refs: LetterRef[] = [];
    let edited: string[] = [];
    return (most) => {
      if (refs.length === 0) {
        const page = pages.next();
        if (page.done) return undefined;
        edited = page.value.split('\n');
        refs = (edited.shift() as string).split('\t');
      }
      return { refs: refs.splice(0, most), edited: edited.length > 0 ? edited.splice(0, most) : undefined };
    };
  }

  close(): void {
    this.spool.close();
  }
}

/** Gives the edited event for each letter, as compact JSON. */
export type LetterEditor = (letters: Letter[]) => Promise<string[]>;

export async function planLetters(
  broker: Broker,
  selector: LetterSelector,
  signal: AbortSignal,
  edit?: LetterEditor,
): Promise<LetterPlan> {
  const plan = new LetterPlan(selector);
  const deadLetters = partOf(broker, 'deadLetters', 'list dead letters');
  const { name, ...narrowing } = selector;
  try {
    if (
      deadLetters.refs &&
      !edit &&
      Object.values(narrowing).every((value) => value === undefined || value === false)
    ) {
      for await (const { subscription, refs, expired } of deadLetters.refs(name, REFS_A_PAGE, signal)) {
        if (refs.length > 0) plan.add([[subscription, refs.length]], { refs });
        plan.leftOut.expired += expired;
      }
      if (plan.count + plan.leftOut.expired === 0) await checkScopeName(broker, name);
    } else {
      for await (const letters of selectLetters(
        broker,
        selector,
        { detail: edit ? 'event' : 'summary', leftOut: plan.leftOut },
        signal,
      )) {
        plan.add(
          letters.map(({ subscription }) => [subscription, 1]),
          { refs: letters.map(({ ref }) => ref), edited: await edit?.(letters) },
        );
      }
    }
    return plan;
  } catch (error) {
    plan.close();
    throw error;
  }
}
