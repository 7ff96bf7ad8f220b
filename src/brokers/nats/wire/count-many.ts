// Counting a stream's messages by subject filter, for many filters at once.
import type { StreamState } from '@nats-io/jetstream';
import { type CountQuery, countOnServer, type MessageCount } from './count.js';
import { FilterTree } from './filter-tree.js';
import { scan } from './scanner.js';
import type { Stream } from './stream.js';

/** Roughly what a pass over headers takes. The server reads the bodies too. */
const PASS = { startMs: 3, messagesPerMs: 400, bytesPerMs: 1e6 };

/** A pass that takes longer is not worth making a single upper bound exact. */
const MOST_MS_FOR_EXACTNESS = 600;

export const keyOf = ({ filter, after, through }: CountQuery) => `${filter} ${after} ${through}`;

/**
 * The server takes anything from under a millisecond to a second for a count, by its version and the number of subjects.
 * So it is asked, from the furthest back, only until one pass over what is left looks quicker.
 */
export async function countAll(stream: Stream, state: StreamState, questions: CountQuery[]): Promise<MessageCount[]> {
  const mayFind = questions.filter(({ after, through }) => after < through && state.messages > 0);
  const open = [...new Map(mayFind.map((question) => [keyOf(question), question])).values()];
  open.sort((a, b) => b.after - a.after);
  const tallies = new Map<string, MessageCount>();
  const end = open.reduce((last, { through }) => Math.max(last, through), 0);
  const passMsEach = 1 / PASS.messagesPerMs + state.bytes / Math.max(1, state.messages) / PASS.bytesPerMs;
  const mayAskServer = open.length > 0 && (await stream.hasSpareConsumers());
  // The first count may have had to load the stream from disk, and says little of the next.
  for (let timedFrom = 0; mayAskServer && open.length > 0; timedFrom ||= performance.now()) {
    const question = open.at(-1) as CountQuery;
    const countMs = tallies.size > 1 ? (performance.now() - timedFrom) / (tallies.size - 1) : 0;
    const passMs = PASS.startMs + Math.min(state.messages, end - question.after) * passMsEach;
    if (passMs < countMs * open.length) break;
    const tally = await countOnServer(stream, state, question);
    if (tally.isBound && passMs < MOST_MS_FOR_EXACTNESS) break;
    open.pop();
    tallies.set(keyOf(question), tally);
  }
  for (const [index, tally] of (await countInOnePass(stream, open)).entries())
    tallies.set(keyOf(open[index] as CountQuery), tally);
  return questions.map((question) => tallies.get(keyOf(question)) ?? { count: 0 });
}

/** A place in the stream. Once it is passed, it has how many of a filter's messages came before, and the one after. */
interface Mark {
  seq: number;
  before?: number;
  next?: MessageCount['first'];
}

interface Counter {
  count: number;
  /** Those that are still ahead, the nearest last. */
  marks: Mark[];
}

export async function countInOnePass(stream: Stream, questions: CountQuery[]): Promise<MessageCount[]> {
  const tree = new FilterTree<Counter>();
  const counters = new Set<Counter>();
  const range = { after: Number.POSITIVE_INFINITY, through: 0 };
  const spans = questions.map(({ filter = '>', after, through }) => {
    const counter = tree.at(filter, () => ({ count: 0, marks: [] }));
    const [start, end]: [Mark, Mark] = [{ seq: after }, { seq: through }];
    counters.add(counter);
    counter.marks.push(start, end);
    range.after = Math.min(range.after, after);
    range.through = Math.max(range.through, through);
    return { counter, start, end };
  });
  for (const { marks } of counters) marks.sort((a, b) => b.seq - a.seq);
  for await (const messages of scan(stream, range, { headersOnly: true })) {
    for (const { subject, seq, time } of messages) {
      for (const counter of tree.matching(subject)) {
        while ((counter.marks.at(-1)?.seq ?? seq) < seq)
          Object.assign(counter.marks.pop() as Mark, { before: counter.count, next: { seq, time } });
        counter.count++;
      }
    }
  }
  return spans.map(({ counter, start, end }) => {
    const count = (end.before ?? counter.count) - (start.before ?? counter.count);
    return count > 0 ? { count, first: start.next } : { count: 0 };
  });
}
