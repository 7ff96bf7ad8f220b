import type { Caution, Limit } from '../../core/broker/broker.js';
import type { Letter, LetterScope } from '../../core/broker/dead-letters.js';
import { nameInArn } from './address.js';
import { type Hand, MOST_HELD } from './hand.js';
import { readLetter } from './letter.js';
import { type Queue, totalOf } from './queue.js';
import type { Topology } from './topology.js';

/** Why receiving a queue's messages and handing them back is no way to list them. */
export function obstacleOf({ name, isFifo, redrive, depth }: Queue): string | undefined {
  if (isFifo) return `${name} is a FIFO queue, which shows only the first messages of each group`;
  if (redrive)
    return `${name} has a redrive policy of its own, so looking would move its letters to ${nameInArn(redrive.arn)}`;
  if (totalOf(depth) > MOST_HELD) return `${name} has more than the 100,000 messages that can be listed in place`;
  return undefined;
}

/** With no name, the queues that can be listed still are, and the operator is told of the rest. */
export function listingCaution(queues: Queue[], name: string | undefined): Caution | undefined {
  const filled = queues.filter(({ depth }) => totalOf(depth) > 0);
  const blocked = filled.filter(obstacleOf);
  const [first] = blocked;
  if (first) {
    const why = `${blocked.map(obstacleOf).join('. ')}.`;
    const hint = `Move them into the embedded store, where all can be listed: evt dlq take ${name ?? first.name}`;
    if (blocked.length === filled.length) return { level: 'no', why, hint };
    return { level: 'notice', why: `Some letters are left out. ${why} ${hint}` };
  }
  const busy = filled.filter(({ depth }) => depth.hidden > 0);
  if (busy.length === 0) return undefined;
  const counts = busy.map((queue) => `about ${queue.depth.hidden} in ${queue.name}`).join(', ');
  return { level: 'notice', why: `Another reader hides letters (${counts}). Any that it keeps are left out.` };
}

/** Lambda's record of a failure names no function, so in a shared queue it cannot be listed under one. */
export function sharingCaution(queues: Queue[], topology: Topology, name: string | undefined): Caution | undefined {
  const shared = queues.find((queue) => {
    const functions = topology.functionsFailingTo(queue).map((owner) => owner.name);
    return totalOf(queue.depth) > 0 && functions.length > 1 && functions.some((owner) => owner === name);
  });
  if (!shared) return undefined;
  const why = `Functions share ${shared.name}, and Lambda does not say which one failed. See those letters with: evt dlq list ${shared.name}`;
  return { level: 'notice', why };
}

function isInScope({ subscription, queue }: Pick<Letter, 'subscription' | 'queue'>, name: string | undefined) {
  return name === undefined || name === subscription || name === queue;
}

/** The letters in these hands, oldest first. */
export function* pagesOf(hands: Hand[], topology: Topology, scope: LetterScope, limit: Limit): Generator<Letter[]> {
  const entries = hands.flatMap((hand) => [...hand.held].map(([id, { sentAt }]) => ({ hand, id, sentAt })));
  let page: Letter[] = [];
  let bytes = 0;
  for (const { hand, id } of entries.sort((a, b) => a.sentAt - b.sentAt)) {
    const { letter } = readLetter(hand.message(id), hand.queue, topology);
    if (!isInScope(letter, scope.name)) continue;
    const size = letter.json?.length ?? 0;
    if (page.length > 0 && (page.length >= limit.count || bytes + size > limit.bytes)) {
      yield page;
      page = [];
      bytes = 0;
    }
    page.push(letter);
    bytes += size;
  }
  if (page.length > 0) yield page;
}
