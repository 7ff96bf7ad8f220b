import type { Omission } from '../../core/broker/dead-letters.js';
import type { UnackedMessage } from './cursor.js';
import { nameInUrl } from './listing.js';
import type { Queue } from './resources.js';
import type { Topology } from './topology.js';

/** Picks out a queue's dead letters: messages that show a failure, or all if the URL names the queue in `dlq=`. */
export class LetterFilter {
  private withoutSign = 0;

  constructor(
    private readonly topology: Topology,
    private readonly queue: Queue,
    private readonly hasConsumers: boolean,
  ) {}

  lettersAmong(page: UnackedMessage[]): UnackedMessage[] {
    const { topology, queue } = this;
    if (topology.isNamedInUrl(queue)) return page;
    const takesWeakSigns = topology.isDeclaredDead(queue) && !this.hasConsumers;
    const failed = page.filter(({ sign }) => sign === 'strong' || (sign === 'weak' && takesWeakSigns));
    this.withoutSign += page.length - failed.length;
    return failed.filter(({ subscription }) => !topology.destinationsOf(subscription).copies.includes(queue));
  }

  get omission(): Omission | undefined {
    const { withoutSign: count, queue, topology } = this;
    if (count === 0) return undefined;
    return {
      why: `${count} of the messages in ${queue.name} show no sign of failure, and may be waiting for a worker. If it holds only dead letters, ${nameInUrl(queue)}.`,
      hidesLetters: topology.isDeclaredDead(queue),
    };
  }
}
