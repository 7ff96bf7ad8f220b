import type { StreamState } from '@nats-io/jetstream';
import { resolveSettings } from '../../../core/subscriptions/settings.js';
import type { CountQuery, MessageCount } from '../wire/count.js';
import { countAll, queryKeyOf } from '../wire/count-many.js';
import type { Stream } from '../wire/stream.js';
import { letterSubject } from './letter-format.js';
import type { StoredState } from './subscription-state.js';

const MAX_REMEMBERED = 30_000;

export interface LetterCounts {
  queued: MessageCount;
  dead: number;
  expired: number;
}

/** Counts letters, and asks the server again only when the stream has changed or more letters have expired. */
export class LetterCounter {
  private known = { stamp: '', counts: new Map<string, MessageCount>() };

  constructor(private readonly letters: Stream) {}

  async count(subStates: StoredState[], state: StreamState): Promise<LetterCounts[]> {
    const now = Date.now();
    const retentionOf = ({ definition }: StoredState) => resolveSettings(definition.layers).dlqRetentionMs;
    const expiredThrough = new Map<number, number>();
    for (const retentionMs of new Set(subStates.map(retentionOf))) {
      const mayHaveExpired = state.messages > 0 && Date.parse(state.first_ts) <= now - retentionMs;
      expiredThrough.set(retentionMs, mayHaveExpired ? await this.letters.before(now - retentionMs + 1) : 0);
    }
    const queries = subStates.flatMap((subState): CountQuery[] => {
      const { name } = subState.definition;
      const expired = Math.min(state.last_seq, expiredThrough.get(retentionOf(subState)) as number);
      return [
        { filter: letterSubject('queued', name), after: 0, through: state.last_seq },
        { filter: letterSubject('dead', name), after: expired, through: state.last_seq },
        { filter: letterSubject('dead', name), after: 0, through: expired },
      ];
    });
    const counts = await this.countCached(queries, state);
    return subStates.map((_, index) => {
      const [queued, dead, expired] = counts.slice(3 * index, 3 * index + 3) as [
        MessageCount,
        MessageCount,
        MessageCount,
      ];
      return { queued, dead: dead.count, expired: expired.count };
    });
  }

  private async countCached(queries: CountQuery[], state: StreamState): Promise<MessageCount[]> {
    const stamp = `${state.last_seq} ${state.messages}`;
    if (this.known.stamp !== stamp || this.known.counts.size > MAX_REMEMBERED)
      this.known = { stamp, counts: new Map() };
    const { counts } = this.known;
    const uncached = queries.filter((query) => !counts.has(queryKeyOf(query)));
    for (const [index, counted] of (await countAll(this.letters, state, uncached)).entries())
      counts.set(queryKeyOf(uncached[index] as CountQuery), counted);
    return queries.map((query) => counts.get(queryKeyOf(query)) as MessageCount);
  }
}
