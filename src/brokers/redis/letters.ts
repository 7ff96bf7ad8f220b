// A dead letter is a pending entry that has been delivered too often.
import { hash } from 'node:crypto';
import type { Limit } from '../../core/broker/broker.js';
import type { DeadLetters, Letter, LetterScope } from '../../core/broker/dead-letters.js';
import { eventOfMessage } from '../../core/events/foreign.js';
import { PageSize } from '../operated/page-size.js';
import type { Connection } from './connection.js';
import { bytesOf, type Entry, messageOfEntry, streamOf } from './entries.js';
import { findGroups, type Group, type Pending, pendingPages } from './groups.js';
import { fetchEntries } from './keys.js';
import { acknowledge, refStartOf, replay } from './moves.js';

async function* deadPages(
  redis: Connection,
  name: string | undefined,
  signal: AbortSignal,
): AsyncGenerator<[Group, Pending[]]> {
  for (const group of await findGroups(redis, name))
    for await (const page of group.pending === 0 ? [] : pendingPages(redis, group)) {
      if (signal.aborted) return;
      const dead = page.filter(([, , , deliveries]) => deliveries >= redis.address.deadAfter);
      if (dead.length > 0) yield [group, dead];
    }
}

async function* scan(
  redis: Connection,
  { name, detail }: LetterScope,
  limit: Limit,
  signal: AbortSignal,
): AsyncGenerator<Letter[]> {
  const size = new PageSize(limit);
  for await (const [group, dead] of deadPages(redis, name, signal)) {
    const { name: subscription, key } = group;
    const [stream, refStart, idEnd, now] = [
      streamOf(key),
      refStartOf(group),
      hash('sha256', subscription).slice(0, 6),
      Date.now(),
    ];
    while (dead.length > 0 && !signal.aborted) {
      const page = dead.splice(0, detail === 'summary' ? limit.count : size.count);
      const entries =
        detail === 'summary'
          ? []
          : await fetchEntries(
              redis,
              key,
              page.map(([id]) => id),
            );
      size.saw(entries.length, bytesOf(entries.filter((entry): entry is Entry => entry !== undefined)));
      yield page.map(([id, owner, idleMs, attempts], index) => {
        const fields = entries[index]?.[1];
        const error = `Not acknowledged after ${attempts} deliveries`;
        const failedAt = Math.floor((now - idleMs) / 1000) * 1000;
        return {
          id: `${id}-${idEnd}`,
          ref: refStart + id,
          subscription,
          state: 'dead',
          error,
          attempts,
          failedAt,
          position: id,
          json: fields && eventOfMessage(messageOfEntry(stream, id, fields)).json,
          rounds:
            detail === 'history'
              ? [{ subscription, failures: [{ at: failedAt, error: `${error}, the last to ${owner}` }] }]
              : undefined,
        };
      });
    }
  }
}

export function redisLetters(redis: Connection): DeadLetters {
  return {
    scan: (scope, limit, signal) => scan(redis, scope, limit, signal),
    async *refs(name, _limit, signal) {
      for await (const [group, dead] of deadPages(redis, name, signal)) {
        const refStart = refStartOf(group);
        yield { subscription: group.name, refs: dead.map(([id]) => refStart + id), expired: 0 };
      }
    },
    replay: (request) => replay(redis, request),
    remove: (refs) => acknowledge(redis, refs),
  };
}
