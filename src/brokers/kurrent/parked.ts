import { createHash } from 'node:crypto';
import type { Limit } from '../../core/broker/broker.js';
import type { Letter, LetterRef, LetterScope } from '../../core/broker/dead-letters.js';
import type { Connection } from './connection.js';
import { eventOfRecorded, metadataOf } from './event.js';
import { Log } from './log.js';
import { formatPlace, NO_PLACE } from './position.js';
import { type Group, listGroups } from './subscriptions.js';
import type { Entry } from './wire.js';

export function parkedStreamOf({ eventSource, groupName }: Group): string {
  return `$persistentsubscription-${eventSource}::${groupName}-parked`;
}

/** A letter's number in its parked stream. Numbers carry on after a replay, so the oldest is seldom 0. */
export function parseRef(ref: LetterRef): { name: string; number: number } {
  const [name, number] = JSON.parse(ref);
  return { name, number };
}

function letterOf(group: Group, { own, event }: Entry, { detail }: LetterScope): Letter {
  const reason = String(metadataOf(own).get('reason') || 'Parked without a reason');
  // The server puts one fixed line before a consumer's own words.
  const error = reason.replace(/^Client explicitly NAK'ed message\.\s+(?=\S)/, '');
  const retries = /^Reached retry count of (\d+)/.exec(error)?.[1];
  return {
    // By the event that the link names, and so the same if it is parked again.
    id: `parked-${createHash('sha256').update(`${group.name}\n`).update(own.data).digest('hex').slice(0, 12)}`,
    ref: JSON.stringify([group.name, own.revision]),
    subscription: group.name,
    state: 'dead',
    error,
    attempts: retries === undefined ? null : Number(retries) + 1,
    failedAt: own.createdAt,
    position: event && event.place.commit !== NO_PLACE ? formatPlace(event.place) : undefined,
    json: event && detail !== 'summary' ? eventOfRecorded(event).json : undefined,
  };
}

async function* lettersOf(log: Log, group: Group, scope: LetterScope): AsyncGenerator<Letter> {
  const last = await log.head();
  if (!last) return;
  for await (const entries of log.forward(undefined))
    for (const entry of entries) {
      if (entry.own.revision > last.revision) return;
      yield letterOf(group, entry, scope);
    }
}

/** An ordinary read of each group's parked stream, merged by age. */
export async function* scanParked(
  connection: Connection,
  scope: LetterScope,
  limit: Limit,
  signal: AbortSignal,
): AsyncGenerator<Letter[]> {
  const sources = (await listGroups(connection, scope.name)).map((group) =>
    lettersOf(new Log(connection, { stream: parkedStreamOf(group) }, limit, signal), group, scope),
  );
  const fronts = new Map<AsyncGenerator<Letter>, Letter>();
  const advance = async (source: AsyncGenerator<Letter>) => {
    const { done, value } = await source.next();
    if (done) fronts.delete(source);
    else fronts.set(source, value);
  };
  try {
    await Promise.all(sources.map(advance));
    while (fronts.size > 0) {
      const page: Letter[] = [];
      for (let bytes = 0; fronts.size > 0 && page.length < limit.count && bytes < limit.bytes; ) {
        const [source, letter] = [...fronts].reduce((a, b) => (b[1].failedAt < a[1].failedAt ? b : a));
        page.push(letter);
        bytes += letter.json?.length ?? 0;
        await advance(source);
      }
      yield page;
    }
  } finally {
    await Promise.all(sources.map((source) => source.return(undefined)));
  }
}
