import { PAGE } from '../../core/broker/broker.js';
import type { DeadLetters, Letter, LetterRef, LetterResults } from '../../core/broker/dead-letters.js';
import { EvtError, quoted } from '../../core/errors.js';
import { eventOfMessage } from '../../core/events/foreign.js';
import { type Held, heldOf } from './cursor.js';
import { DeadLetterQueue, type Place } from './dead-letter-queue.js';
import { envelopeOf, returningOf, type SendHome } from './homeward.js';
import type { Link } from './link.js';
import { checkListing, isListable, isTakeable } from './listing.js';
import { failureOf, fingerprintOf, firstRouteOf, foreignOf } from './message.js';
import type { Queue } from './survey.js';
import type { Topology } from './topology.js';

/** Each delivery from a quorum queue counts, so a take that is cut off should have touched few. */
const TAKE_PAGE = { count: 500, bytes: PAGE.bytes };
const REMEMBERED_TWINS = 50_000;

function placeOf(topology: Topology, queue: Queue): Place {
  const sources = topology.sources.get(queue.name) ?? [];
  return { queue, owner: sources.length === 1 ? (sources[0] as string) : queue.name };
}

export function rabbitLetters(link: Link, topology: () => Promise<Topology>, sendHome: SendHome) {
  const dlqs = new Map<string, DeadLetterQueue>();
  const dlqOf = ({ name }: Queue) => {
    if (!dlqs.has(name)) dlqs.set(name, new DeadLetterQueue(link));
    return dlqs.get(name) as DeadLetterQueue;
  };

  /** The queues to read for a name, each with the start of its letters' refs and a test of whose letters are meant. */
  async function listable(name: string | undefined) {
    const known = await topology();
    const queues = known.dlqsOf(name);
    const caution = queues.every(isListable) ? undefined : await checkListing(link, known, name);
    if (caution?.level === 'no') throw new EvtError('unsupported', caution.why, caution);
    return queues.filter(isListable).map((queue) => ({
      ...placeOf(known, queue),
      refStart: `${encodeURIComponent(queue.name)} `,
      isMeant: ({ subscription }: { subscription: string }) => [undefined, queue.name, subscription].includes(name),
    }));
  }

  async function move(
    refs: LetterRef[],
    act: (found: Held[], indexes: number[], queue: Queue) => Promise<(string | undefined)[]>,
  ): Promise<LetterResults> {
    const results: LetterResults = { stale: [], failed: [] };
    const shares = new Map<string, { indexes: number[]; fingerprints: string[] }>();
    for (const [index, ref] of refs.entries()) {
      const [name, fingerprint] = ref.split(' ') as [string, string];
      if (!shares.has(name)) shares.set(name, { indexes: [], fingerprints: [] });
      shares.get(name)?.indexes.push(index);
      shares.get(name)?.fingerprints.push(fingerprint);
    }
    const known = await topology();
    for (const [name, { indexes, fingerprints }] of shares) {
      const queue = known.queues.get(decodeURIComponent(name));
      const missing =
        queue && isListable(queue)
          ? await dlqOf(queue).move(placeOf(known, queue), fingerprints, async (found, places) => {
              const among = places.map((place) => indexes[place] as number);
              const reasons = await act(found, among, queue);
              for (const [at, reason] of reasons.entries())
                if (reason !== undefined) results.failed.push({ ref: refs[among[at] as number] as LetterRef, reason });
              return reasons;
            })
          : indexes.keys();
      for (const place of missing) results.stale.push(refs[indexes[place] as number] as LetterRef);
    }
    return results;
  }

  /** What has expired in a queue that nobody reads may have been delayed on purpose, and be waiting for its worker. */
  async function reasonsToKeep(found: Held[], { name }: Queue): Promise<(string | undefined)[]> {
    if (link.address.namedDlqs.includes(name)) return [];
    const { queues } = await topology();
    const unread = new Set<string>();
    for (const source of new Set(found.filter((held) => held.onlyExpired).map((held) => held.subscription))) {
      const queue = queues.get(source);
      if (!queue || !(await link.countsOf(queue)).consumers) unread.add(source);
    }
    return found.map(({ onlyExpired, subscription }) =>
      onlyExpired && unread.has(subscription)
        ? `${subscription} has no consumer, so it may be a delay queue. If ${name} holds dead letters, add dlq=${encodeURIComponent(name)} to the URL`
        : undefined,
    );
  }

  const deadLetters: DeadLetters = {
    async *scan({ name, detail }, limit, signal) {
      const twins = new Map<string, number>();
      for (const { queue, owner, refStart, isMeant } of await listable(name))
        for await (const [messages] of dlqOf(queue).pass(queue, limit, signal)) {
          const letters: Letter[] = [];
          if (twins.size > REMEMBERED_TWINS) twins.clear();
          for (const message of messages) {
            const failure = failureOf(message, owner);
            if (!isMeant(failure)) continue;
            const fingerprint = fingerprintOf(message);
            const twin = (twins.get(fingerprint) ?? 0) + 1;
            twins.set(fingerprint, twin);
            const id = twin === 1 ? fingerprint : `${fingerprint}-${twin}`;
            const json =
              detail === 'summary' ? undefined : eventOfMessage(foreignOf(message, firstRouteOf(message), id)).json;
            letters.push({ id, ref: refStart + fingerprint, queue: queue.name, state: 'dead', json, ...failure });
          }
          if (letters.length > 0) yield letters;
        }
    },
    async *refs(name, _limit, signal) {
      for (const { refStart, isMeant, ...place } of await listable(name))
        for await (const page of dlqOf(place.queue).preview(place, signal))
          for (const subscription of new Set(page.map((held) => held.subscription))) {
            if (!isMeant({ subscription })) continue;
            const refs = page
              .filter((held) => held.subscription === subscription)
              .map((held) => refStart + held.fingerprint);
            yield { subscription, refs, expired: 0 };
          }
    },
    // Sent first and removed second: a crash in between leaves a duplicate, never a loss.
    replay: ({ refs, edited, to }) =>
      move(refs, (found, indexes) =>
        sendHome(
          edited || to !== undefined
            ? found.map((held, at) => ({
                ...held,
                subscription: to ?? held.subscription,
                edited: edited?.[indexes[at] as number],
              }))
            : found,
        ),
      ),
    remove: (refs) => move(refs, (found, _, queue) => reasonsToKeep(found, queue)),
    async takeable(name) {
      const known = await topology();
      const queues = known.dlqsOf(name).filter(isTakeable);
      const takeable = [];
      // Unless it is named, a queue that can be listed is left where it is.
      for (const queue of name === undefined ? queues.filter((one) => !isListable(one)) : queues) {
        const others = known.sources.get(queue.name)?.filter((source) => source !== name) ?? [];
        const note =
          name !== undefined && name !== queue.name && others.length > 0
            ? `with those of ${others.join(', ')}`
            : undefined;
        takeable.push({ queue: queue.name, count: (await link.counts(queue.name)).ready, note });
      }
      return takeable;
    },
    async take({ queue: name, most }, keep, signal) {
      const known = await topology();
      const queue = known.queues.get(name);
      if (!queue) throw new EvtError('not-found', `There is no queue ${quoted(name)}`);
      const { owner } = placeOf(known, queue);
      for await (const [messages, holding] of dlqOf(queue).pass(queue, TAKE_PAGE, signal, most)) {
        await keep(
          messages.map((message) => {
            const failure = failureOf(message, owner);
            const held = heldOf(message, failure.subscription);
            const { json } = eventOfMessage(foreignOf(message, held, held.fingerprint));
            return { ...failure, queue: name, json, body: held.body, envelope: envelopeOf(held) };
          }),
        );
        await holding.remove(messages.map(({ fields }) => fields.deliveryTag));
      }
    },
    sendHome: (letters) => sendHome(letters.map(returningOf)),
  };
  return { deadLetters, release: () => Promise.all([...dlqs.values()].map((dlq) => dlq.release())) };
}
