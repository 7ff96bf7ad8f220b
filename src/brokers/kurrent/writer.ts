import type { Limit } from '../../core/broker/limit.js';
import type { AppendResult, ExpectedVersion, Writer } from '../../core/broker/log.js';
import { EvtError, invalid, quoted } from '../../core/errors.js';
import type { PreparedEvent } from '../../core/events/prepare.js';
import { batchLength } from '../../core/publishing/publish.js';
import { checkVersion, streamOf } from '../../core/streams/versions.js';
import { assertPlainEvents } from '../foreign/plain-events.js';
import type { Connection } from './connection.js';
import { appendEvents } from './grpc-calls.js';
import { proposedOf } from './message.js';
import { formatPosition, ORIGIN } from './position.js';

/** Stays under the server's default limit of 1 MiB per append. */
const APPEND: Limit = { count: 2000, bytes: 768 * 1024 };

export function kurrentWriter(connection: Connection): Writer {
  async function appendRun(events: PreparedEvent[], expected?: ExpectedVersion): Promise<AppendResult[]> {
    const stream = streamOf(events);
    const answer = await appendEvents(connection, stream, events.map(proposedOf), expected);
    if ('conflict' in answer) {
      if (expected !== undefined) checkVersion(stream, expected, answer.conflict.actual);
      throw new EvtError('conflict', `Stream ${quoted(stream)} already has some of these events, but not all`, {
        hint: 'Nothing was stored. Publish the new ones by themselves.',
        facts: { stream, expectedVersion: expected, actualVersion: answer.conflict.actual ?? null },
      });
    }
    // The server reports only the last event's position, and does not say whether it deduplicated the append.
    const position = formatPosition(answer.logPosition ?? ORIGIN);
    const first = answer.revision - events.length + 1;
    return events.map((_, index) => ({
      position,
      duplicate: false,
      mayBeDuplicate: true,
      streamVersion: first + index,
    }));
  }

  return {
    async append(given, expected) {
      const events = given.map((event) => ({ ...event, stream: event.stream ?? connection.stream }));
      assertPlainEvents(events, undefined, { name: 'KurrentDB', hasTargets: false });
      const streamless = events.find(({ stream }) => stream === undefined);
      if (streamless)
        throw invalid(
          `Event ${quoted(streamless.id)} has no stream, which every event on KurrentDB needs`,
          'Give --stream NAME, a "stream" attribute in each event of a file, or stream=NAME in the URL.',
        );
      if (expected !== undefined) return appendRun(events, expected);
      // Appends run one at a time, so that `$all` has the events in the order in which they were given.
      const results: AppendResult[] = [];
      for (let at = 0, end = 0; at < events.length; at = end) {
        while (end < events.length && events[end]?.stream === events[at]?.stream) end++;
        end = at + batchLength(events.slice(at, end), ({ bytes }) => bytes.length, APPEND);
        results.push(...(await appendRun(events.slice(at, end))));
      }
      return results;
    },
  };
}
