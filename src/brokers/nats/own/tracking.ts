import type { Handled, Journey, Tracking } from '../../../core/broker/tracking.js';
import { EvtError } from '../../../core/errors.js';
import { LEVELS } from '../../../core/subscriptions/place.js';
import type { Message } from '../wire/message.js';
import { storedEvent } from './entries.js';
import { Finder } from './ids/finder.js';
import type { Store } from './layout.js';
import { type Draft, type Ledgers, storedSheets } from './ledger.js';
import { letterId, readLetter, stateOfLetter } from './letter-format.js';
import { lettersAt } from './letter-search.js';
import { levelOfEvent, stretchesOf } from './routing.js';
import { failuresOf, replySubject } from './settle.js';
import { isExpired, leasedItems } from './sheet.js';
import { waitingBetween } from './waiting.js';

export function natsTracking(store: Store, ledgers: Ledgers): Tracking {
  const finder = new Finder(store);
  return {
    find: (attribute, values, count) => finder.find(attribute, values, count),
    // A letter is stored before the sheet changes, so reading sheets first cannot miss one.
    async journeys(positions) {
      const messages = await store.log.getAll(positions.map((position) => ({ seq: Number(position) })));
      const bySheets = messages.map((): Handled[] => []);
      const handledBy = (draft: Draft) => Promise.all(messages.map((message) => message && handledOn(draft, message)));
      for (const stored of await storedSheets(store)) {
        if (isExpired(stored.sheet)) continue;
        const states = await ledgers(stored.sheet.definition.name).look(handledBy, stored);
        for (const [index, handled] of states.entries()) if (handled) bySheets[index]?.push(handled);
      }
      const letters = await lettersAt(store, positions.map(Number), handledAsLetter);
      return positions.map((position, index): Journey => {
        const all = [...(bySheets[index] ?? []), ...(letters.get(Number(position)) ?? [])];
        const byName = new Map(all.map((handled) => [handled.subscription, handled]));
        return { handled: [...byName.values()].sort((a, b) => (a.subscription < b.subscription ? -1 : 1)) };
      });
    },
    async reply(position) {
      const reply = await store.replies.last(replySubject(Number(position)));
      if (reply?.body.length === 0)
        throw new EvtError('failed', "The handler's reply is over this server's max_payload");
      return reply?.body.toString();
    },
  };
}

async function handledOn(draft: Draft, message: Message): Promise<Handled | undefined> {
  const { sheet } = draft;
  const { seq: position } = message;
  const event = storedEvent(message);
  if (!sheet || !stretchesOf(sheet, LEVELS, { after: position - 1, through: position })[0]?.includes(event))
    return undefined;
  const subscription = sheet.definition.name;
  if (position > (sheet.cursors[levelOfEvent(event)] as number))
    return { subscription, state: 'pending', failures: [] };
  const running = leasedItems(sheet).find((item) => item.position === position);
  if (running) return { subscription, state: 'running', failures: await failuresOf(draft, running) };
  const [waiting] = await waitingBetween(draft, sheet, position, position);
  if (waiting)
    return {
      subscription,
      state: waiting.failures ? 'retrying' : 'pending',
      failures: await failuresOf(draft, waiting),
      dueAt: waiting.dueAt,
    };
  const isSkipped = sheet.skipped.some(({ after, through }) => position > after && position <= through);
  return { subscription, state: isSkipped ? 'skipped' : 'passed', failures: [] };
}

function handledAsLetter(message: Message): Handled {
  const { key, subscription, rounds, replayedAt } = readLetter(message);
  return {
    subscription,
    state: stateOfLetter(message),
    failures: rounds.flatMap(({ failures }) => failures),
    letterId: letterId(key),
    replayedAt,
    resolvedAt: rounds.at(-1)?.resolvedAt,
  };
}
