import { type Broker, methodOf, partOf } from '../broker/broker.js';
import type { Edit, LetterRef, LetterResults, Replay } from '../broker/dead-letters.js';
import type { TakenLetters, TakenMessage } from '../broker/taken.js';
import { moveBatch } from './move-engine.js';

type BrokerAt = (origin: string) => Promise<Broker>;

/** Yields the letters that are still stored, in pages whose letters all came from one broker. */
async function* pagesOf(taken: TakenLetters, refs: LetterRef[]): AsyncGenerator<TakenMessage[]> {
  for (let at = 0; at < refs.length; ) {
    const { messages, read } = await taken.messages(refs.slice(at));
    at += read;
    for (const origin of new Set(messages.map((message) => message.origin)))
      yield messages.filter((message) => message.origin === origin);
  }
}

const originOf = (page: TakenMessage[]) => (page[0] as TakenMessage).origin;

/** Runs `work` under a lock, so that no other process resends a letter that is sent but not yet deleted. */
async function withLock<Result>(taken: TakenLetters, work: () => Promise<Result>): Promise<Result> {
  const unlock = await taken.lock();
  return work().finally(unlock);
}

export function replayTaken(taken: TakenLetters, brokerAt: BrokerAt, { refs, edited, to }: Replay) {
  return withLock(taken, () =>
    moveBatch<TakenMessage & { key: string }>(refs, {
      async fetch(_location, keys, use) {
        for await (const page of pagesOf(taken, keys)) await use(page.map((one) => ({ ...one, key: one.ref })));
        return undefined;
      },
      async send(letters, indexes) {
        const takeover = partOf(await brokerAt(originOf(letters)), 'takeover', 'send taken letters back');
        return takeover.sendBack(
          letters.map((letter, at) => ({ ...letter, edited: edited?.[indexes[at] as number] })),
          to,
        );
      },
      remove: (letters) => taken.forget(letters.map(({ ref }) => ref)).then(() => []),
    }),
  );
}

export function purgeTaken(taken: TakenLetters, refs: LetterRef[]): Promise<LetterResults> {
  return withLock(taken, async () => ({ stale: await taken.forget(refs), failed: [] }));
}

/** Asks each letter's original broker for the preview, because only that broker knows the message's format. */
export async function previewTakenEdits(taken: TakenLetters, brokerAt: BrokerAt, edits: Edit[]): Promise<string[]> {
  const events = new Map(edits.map(({ ref, edited }) => [ref, edited]));
  for await (const page of pagesOf(taken, [...events.keys()])) {
    const broker = await brokerAt(originOf(page));
    const messages = await partOf(broker, 'takeover', 'edit taken letters').messagesOf(page);
    const preview = methodOf(broker, 'deadLetters', 'previewEdits', 'edit taken letters');
    const previews = await preview(
      page.map(({ ref }, at) => ({ id: ref, ref, message: messages[at], edited: events.get(ref) as string })),
    );
    for (const [at, { ref }] of page.entries()) events.set(ref, previews[at] as string);
  }
  return [...events.values()];
}
