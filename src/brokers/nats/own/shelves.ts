import type { StreamState } from '@nats-io/jetstream';
import { resolveSettings } from '../../../core/subscriptions/settings.js';
import type { Question, Tally } from '../wire/count.js';
import type { Stream } from '../wire/stream.js';
import { keyOf, tallyAll } from '../wire/tally.js';
import { letterSubject } from './letter-format.js';
import type { Sheet } from './sheet.js';

const MOST_REMEMBERED = 30_000;

/** A subscription's letters. */
export interface Shelves {
  queued: Tally;
  dead: number;
  expired: number;
}

/** Counts letters. The server is asked again only once they have changed, or more of them have expired. */
export class ShelfCounter {
  private known = { stamp: '', tallies: new Map<string, Tally>() };

  constructor(private readonly letters: Stream) {}

  async count(sheets: Sheet[], state: StreamState): Promise<Shelves[]> {
    const now = Date.now();
    const retentionOf = ({ definition }: Sheet) => resolveSettings(definition.layers).dlqRetentionMs;
    const expiredThrough = new Map<number, number>();
    for (const retentionMs of new Set(sheets.map(retentionOf))) {
      const mayHaveExpired = state.messages > 0 && Date.parse(state.first_ts) <= now - retentionMs;
      expiredThrough.set(retentionMs, mayHaveExpired ? await this.letters.before(now - retentionMs + 1) : 0);
    }
    const questions = sheets.flatMap((sheet): Question[] => {
      const { name } = sheet.definition;
      const expired = Math.min(state.last_seq, expiredThrough.get(retentionOf(sheet)) as number);
      return [
        { filter: letterSubject('queued', name), after: 0, through: state.last_seq },
        { filter: letterSubject('dead', name), after: expired, through: state.last_seq },
        { filter: letterSubject('dead', name), after: 0, through: expired },
      ];
    });
    const tallies = await this.tally(questions, state);
    return sheets.map((_, index) => {
      const [queued, dead, expired] = tallies.slice(3 * index, 3 * index + 3) as [Tally, Tally, Tally];
      return { queued, dead: dead.count, expired: expired.count };
    });
  }

  private async tally(questions: Question[], state: StreamState): Promise<Tally[]> {
    const stamp = `${state.last_seq} ${state.messages}`;
    if (this.known.stamp !== stamp || this.known.tallies.size > MOST_REMEMBERED)
      this.known = { stamp, tallies: new Map() };
    const { tallies } = this.known;
    const open = questions.filter((question) => !tallies.has(keyOf(question)));
    for (const [index, tally] of (await tallyAll(this.letters, state, open)).entries())
      tallies.set(keyOf(open[index] as Question), tally);
    return questions.map((question) => tallies.get(keyOf(question)) as Tally);
  }
}
