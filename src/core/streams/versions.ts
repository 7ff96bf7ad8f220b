import type { ExpectedVersion } from '../broker/log.js';
import { EvtError, invalid, quoted } from '../errors.js';
import type { PreparedEvent } from '../events/prepare.js';

/** The version of a stream's last event, or `none` for a missing stream. Both are valid as an expected version. */
export type StreamVersion = number | 'none';

/** Returns the events' stream. An append with an expected version must be for exactly one stream. */
export function streamOf(events: readonly PreparedEvent[]): string {
  const stream = events[0]?.stream;
  if (stream !== undefined && events.every((event) => event.stream === stream)) return stream;
  throw invalid('An expected version needs events that all belong to one stream');
}

/** Throws a conflict unless the stream is at the expected version. `actual` is undefined for a missing stream. */
export function checkVersion(stream: string, expected: ExpectedVersion, actual: number | undefined): void {
  if (expected === (actual ?? 'none') || (expected === 'exists' && actual !== undefined)) return;
  const wanted = { none: 'not to exist', exists: 'to exist' }[expected as string] ?? `at version ${expected}`;
  const found = actual === undefined ? 'does not exist' : `is at version ${actual}`;
  throw new EvtError('conflict', `Stream ${quoted(stream)} ${found}, but was expected ${wanted}`, {
    hint: 'Nothing was stored. Read the stream again, then decide.',
    facts: { stream, expectedVersion: expected, actualVersion: actual ?? null },
  });
}
