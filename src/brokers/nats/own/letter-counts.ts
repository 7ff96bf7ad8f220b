import type { StreamState } from '@nats-io/jetstream';
import { resolveSettings } from '../../../core/subscriptions/settings.js';
import type { CountQuery, MessageCount } from '../wire/count.js';
import { countAll, keyOf } from '../wire/count-many.js';
import type { Stream } from '../wire/stream.js';
import { letterSubject } from './letter-format.js';
import type { StoredState } from './subscription-state.js';

const MOST_REMEMBERED = 30_000;

/** A subscription's letters. */
export interface LetterCounts {
  queued: MessageCount;
  dead: number;
  expired: number;
}

/** Counts letters. The server is asked again only once they have changed, or more of them have expired. */
export class LetterCounter {
  private known = { stamp: '', tallies: new Map<string, MessageCount>() };

  constructor(private readonly letters: Stream) {}

  async count(subStates: StoredState[], state: StreamState): Promise<LetterCounts[]> {
    const now = Date.now();
    const retentionOf = ({ definition }: StoredState) => resolveSettings(definition.layers).dlqRetentionMs;
    const expiredThrough = new Map<number, number>();
    for (const retentionMs of new Set(subStates.map(retentionOf))) {
      const mayHaveExpired = state.messages > 0 && Date.parse(state.first_ts) <= now - retentionMs;
      expiredThrough.set(retentionMs, mayHaveExpired ? await this.letters.before(now - retentionMs + 1) : 0);
    }
    const questions = subStates.flatMap((subState): CountQuery[] => {
      const { name } = subState.definition;
      const expired = Math.min(state.last_seq, expiredThrough.get(retentionOf(subState)) as number);
      return [
        { filter: letterSubject('queued', name), after: 0, through: state.last_seq },
        { filter: letterSubject('dead', name), after: expired, through: state.last_seq },
        { filter: letterSubject('dead', name), after: 0, through: expired },
      ];
    });
    const tallies = await this.tally(questions, state);
    return subStates.map((_, index) => {
      const [queued, dead, expired] = tallies.slice(3 * index, 3 * index + 3) as [
        MessageCount,
        MessageCount,
        MessageCount,
      ];
      return { queued, dead: dead.count, expired: expired.count };
    });
  }

  private async tally(questions: CountQuery[], state: StreamState): Promise<MessageCount[]> {
    const stamp = `${state.last_seq} ${state.messages}`;
    if (this.known.stamp !== stamp || this.known.tallies.size > MOST_REMEMBERED)
      this.known = { stamp, tallies: new Map() };
    const { tallies } = this.known;
    const open = questions.filter((question) => !tallies.has(keyOf(question)));
    for (const [index, tally] of (await countAll(this.letters, state, open)).entries())
      tallies.set(keyOf(open[index] as CountQuery), tally);
    return questions.map((question) => tallies.get(keyOf(question)) as MessageCount);
  }
}
