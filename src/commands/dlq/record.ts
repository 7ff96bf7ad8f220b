import type { Letter } from '../../core/broker/dead-letters.js';
import type { Failure } from '../../core/broker/delivery.js';
import { groupOf } from '../../core/dead-letters/cause.js';
import { RawJson } from '../../core/json/values.js';
import { isoTime } from '../../core/time/instants.js';

const optionalTime = (time: number | undefined) => (time === undefined ? undefined : isoTime(time));
const failureRecord = (failure: Failure) => ({ ...failure, at: isoTime(failure.at) });

/** A dead letter as `-o json` gives it, with its history if it was read. */
export function letterRecord(letter: Letter): object {
  const { id, subscription, queue, state, error, attempts, failedAt, expiresAt, position, json, rounds } = letter;
  return {
    id,
    subscription,
    queue,
    state,
    error,
    attempts,
    failedAt: isoTime(failedAt),
    expiresAt: optionalTime(expiresAt),
    group: groupOf(letter).id,
    position,
    event: json === undefined ? null : new RawJson(json),
    history: rounds?.map((round) => ({
      ...round,
      replayedAt: optionalTime(round.replayedAt),
      resolvedAt: optionalTime(round.resolvedAt),
      failures: round.failures.map(failureRecord),
    })),
  };
}
