// Taken letters appear among a broker's own, so that every verb works on them unchanged.
import { type Broker, type Caution, methodOf, type Verb } from '../broker/broker.js';
import type { DeadLetters, LetterRef, LetterResults, Replay } from '../broker/dead-letters.js';
import type { Subscriptions } from '../broker/subscriptions.js';
import { type KeptMessage, TAKEN_PREFIX, type TakenLetters } from '../broker/taken.js';
import { EvtError } from '../errors.js';

const isTaken = (ref: LetterRef) => ref.startsWith(TAKEN_PREFIX);

const joined = (first: LetterResults, second: LetterResults): LetterResults => ({
  stale: first.stale.concat(second.stale),
  failed: first.failed.concat(second.failed),
});

const noOutcomes = () =>
  new EvtError('unsupported', 'Cannot verify a replay of taken letters, as their broker records no outcome', {
    hint: 'Leave out --verify. A letter that fails again returns to its dead-letter queue.',
  });

/** Sent first and forgotten second: a crash in between leaves a duplicate, never a loss. */
async function sendHome(
  taken: TakenLetters,
  homeOf: (origin: string) => Promise<Broker>,
  { refs, edited, to }: Replay,
): Promise<LetterResults> {
  const results: LetterResults = { stale: [], failed: [] };
  const edits = new Map(edited?.map((json, index) => [refs[index], json]));
  const send = async (origin: string, messages: KeptMessage[]) =>
    methodOf(
      await homeOf(origin),
      'deadLetters',
      'sendHome',
      'send taken letters home',
    )(
      messages.map(({ ref, subscription, body, envelope }) => ({
        subscription: to ?? subscription,
        body,
        envelope,
        edited: edits.get(ref),
      })),
    );
  for (let at = 0; at < refs.length; ) {
    const { messages, read } = await taken.messages(refs.slice(at));
    const found = new Set(messages.map(({ ref }) => ref));
    results.stale.push(...refs.slice(at, at + read).filter((ref) => !found.has(ref)));
    at += read;
    for (const origin of new Set(messages.map((message) => message.origin))) {
      const share = messages.filter((message) => message.origin === origin);
      const reasons = await send(origin, share);
      const sent: LetterRef[] = [];
      for (const [index, { ref }] of share.entries()) {
        const reason = reasons[index];
        if (reason === undefined) sent.push(ref);
        else results.failed.push({ ref, reason });
      }
      await taken.forget(sent);
    }
  }
  return results;
}

/**
 * A broker with an `origin` shows the letters that were taken from it. The embedded broker shows them all, and reaches
 * their brokers through `openOrigin`.
 */
export function withTakenLetters(broker: Broker, openOrigin?: (origin: string) => Promise<Broker>): Broker {
  const { taken, deadLetters: own, origin, subscriptions } = broker;
  if (!taken || !own) return broker;
  const homes = new Map<string, Broker>();
  const homeOf = async (home: string) => {
    if (!openOrigin) return broker;
    if (!homes.has(home)) homes.set(home, await openOrigin(home));
    return homes.get(home) as Broker;
  };

  const holds = async (name: string | undefined) =>
    origin !== undefined &&
    (await taken.counts(origin)).some(({ subscription, queue }) => [undefined, subscription, queue].includes(name));

  /** What was taken can be listed, even while the queue that it came from cannot. */
  const check = async (verb: Verb, name?: string): Promise<Caution | undefined> => {
    const caution = await broker.check?.(verb, name);
    if (verb !== 'list-letters' || caution?.level !== 'no' || !(await holds(name))) return caution;
    return { ...caution, level: 'notice', why: `Only letters already taken are included. ${caution.why}` };
  };

  const onlyTaken = async (name: string | undefined) =>
    (await holds(name)) && (await broker.check?.('list-letters', name))?.level === 'no';

  const deadLetters: DeadLetters = {
    ...own,
    async *scan(scope, limit, signal) {
      yield* taken.scan({ ...scope, origin }, limit, signal);
      if (!(await onlyTaken(scope.name))) yield* own.scan(scope, limit, signal);
    },
    get: async (id) => (isTaken(id) ? taken.get(id, origin) : own.get?.(id)),
    async replay(replay) {
      if (!replay.refs.some(isTaken)) return own.replay(replay);
      const share = (wanted: boolean): Replay => ({
        ...replay,
        refs: replay.refs.filter((ref) => isTaken(ref) === wanted),
        edited: replay.edited?.filter((_, index) => isTaken(replay.refs[index] as LetterRef) === wanted),
      });
      const [sent, rest] = [await sendHome(taken, homeOf, share(true)), share(false)];
      return rest.refs.length === 0 ? sent : joined(sent, await own.replay(rest));
    },
    async remove(refs) {
      const rest = refs.filter((ref) => !isTaken(ref));
      const gone = { stale: rest.length < refs.length ? await taken.forget(refs.filter(isTaken)) : [], failed: [] };
      if (rest.length === 0) return gone;
      return joined(gone, await methodOf(broker, 'deadLetters', 'remove', 'purge dead letters')(rest));
    },
  };
  const [ownRefs, ownOutcomes] = [own.refs?.bind(own), own.outcomes?.bind(own)];
  if (ownRefs)
    deadLetters.refs = async function* (name, limit, signal) {
      for await (const letters of taken.scan({ name, origin, detail: 'summary' }, limit, signal))
        for (const subscription of new Set(letters.map((letter) => letter.subscription))) {
          const refs = letters.filter((letter) => letter.subscription === subscription).map(({ ref }) => ref);
          yield { subscription, refs, expired: 0 };
        }
      if (!(await onlyTaken(name))) yield* ownRefs(name, limit, signal);
    };
  if (ownOutcomes)
    deadLetters.outcomes = (refs) => (refs.some(isTaken) ? Promise.reject(noOutcomes()) : ownOutcomes(refs));

  const reviewMove: Broker['reviewMove'] = async (move) => {
    const origins = new Set<string>();
    for (const refs of move.verb === 'replay' ? move.refs : [])
      if (refs.some(isTaken)) for (const home of await taken.origins(refs.filter(isTaken))) origins.add(home);
    if (origins.size > 0 && move.verify) throw noOutcomes();
    for (const home of origins) await homeOf(home);
    const review = await broker.reviewMove?.({ ...move, refs: { [Symbol.iterator]: () => ownPages(move.refs) } });
    const notes = openOrigin ? [...origins].map((home) => `Those taken from ${home} are sent back there.`) : [];
    return { notes: [...notes, ...(review?.notes ?? [])], foreign: origins.size > 0 || review?.foreign };
  };

  return {
    ...broker,
    ...(broker.check && { check }),
    ...(subscriptions && origin !== undefined && { subscriptions: countingTaken(subscriptions, taken, origin) }),
    deadLetters,
    reviewMove,
    async close() {
      for (const home of homes.values()) await home.close();
      await broker.close();
    },
  };
}

function* ownPages(pages: Iterable<LetterRef[]>): Generator<LetterRef[]> {
  for (const refs of pages) yield refs.filter((ref) => !isTaken(ref));
}

/** A letter that was taken is still a dead letter of its subscription. */
function countingTaken(subscriptions: Subscriptions, taken: TakenLetters, origin: string): Subscriptions {
  return {
    ...subscriptions,
    async list(name) {
      const [all, counts] = await Promise.all([subscriptions.list(name), taken.counts(origin)]);
      return all.map((info) => {
        const count = counts.reduce((sum, row) => sum + (row.subscription === info.name ? row.count : 0), 0);
        if (count === 0) return info;
        return {
          ...info,
          dead: info.dead === null ? null : info.dead + count,
          details: { ...info.details, Taken: count },
        };
      });
    },
  };
}
