import type { Limit } from '../../core/broker/limit.js';
import type { Page, Position, ReadQuery } from '../../core/broker/log.js';
import type { Call, CallRequest, Connection } from './connection.js';
import type { ReconnectingClient } from './reconnecting-client.js';

const MISSED = 'This broker keeps no history, so events that came while the connection was lost are not shown';
/** A read that has an end gives up after this many breaks with no page between them, as behind a proxy that refuses one. */
const MOST_BREAKS = 3;

interface Opened {
  call: Call;
  connection: Connection;
}

/** An abort ends a read without an error, even while the server is down. */
function persistUntilAbort<Result>(
  client: ReconnectingClient,
  work: (connection: Connection) => Promise<Result>,
  signal: AbortSignal,
) {
  return client.retrying(work, signal).catch((error: unknown) => (signal.aborted ? undefined : Promise.reject(error)));
}

/** Starts a call that yields, and waits until the server has it running. Undefined on abort. */
function open(client: ReconnectingClient, question: CallRequest, signal: AbortSignal): Promise<Opened | undefined> {
  const start = async (connection: Connection) => {
    const call = connection.start(question, signal);
    await call.next();
    return { call, connection };
  };
  return persistUntilAbort(client, start, signal);
}

/** The items of a call that cannot be taken up again partway: it fails when it is cut off. */
export async function* itemsOf(
  client: ReconnectingClient,
  question: CallRequest,
  signal: AbortSignal,
): AsyncGenerator<unknown> {
  for await (const item of (await open(client, question, signal))?.call.items() ?? []) {
    if (signal.aborted) return;
    yield item;
  }
}

/** Pages that carry on, over a new connection, after the last one that was given. */
export async function openPages(
  client: ReconnectingClient,
  asked: ReadQuery,
  limit: Limit,
  signal: AbortSignal,
): Promise<AsyncIterable<Page>> {
  const query = await pinned(client, asked, signal);
  const openAt = (start: ReadQuery['start']) =>
    open(client, { method: 'reader.open', args: [{ ...query, start }, limit] }, signal);
  let { start } = query;
  let opened = await openAt(start);
  return (async function* () {
    let last: Position | undefined;
    for (let breaks = 1; opened; breaks++) {
      try {
        for await (const page of opened.call.items<Page>()) {
          if (signal.aborted) return;
          last = page.last;
          breaks = 0;
          yield page;
        }
        return;
      } catch (error) {
        // A page read backward does not say where the one before it ends.
        if (error !== opened.connection.lost || (query.backward && last !== undefined)) throw error;
        if (!query.follow && breaks >= MOST_BREAKS) throw error;
      }
      if (start !== 'end' && last !== undefined) start = { after: last };
      opened = await openAt(start);
      if (opened && start === 'end') yield { lines: Buffer.alloc(0), count: 0, last: last ?? '', notice: MISSED };
    }
  })();
}

/** Turns "the end" into a position, so that it means the same after a break. */
async function pinned(client: ReconnectingClient, query: ReadQuery, signal: AbortSignal): Promise<ReadQuery> {
  const { start, follow, through } = query;
  const endsAtHead = !follow && through === undefined;
  if (start !== 'end' && !endsAtHead) return query;
  const askHead = async (connection: Connection) =>
    connection.hello.methods.includes('reader.head')
      ? connection.request({ method: 'reader.head', args: [] })
      : undefined;
  const head = (await persistUntilAbort(client, askHead, signal)) as Position | undefined;
  if (head === undefined) return query;
  return { ...query, start: start === 'end' ? { after: head } : start, through: endsAtHead ? head : through };
}
