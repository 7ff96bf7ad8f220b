// These sentences about a replay or a purge contain names and errors, so callers must escape them for a terminal.
import type { MoveTally } from '../core/dead-letters/move.js';
import type { ReplayPreview } from '../core/dead-letters/prepare.js';
import type { LeftOut } from '../core/dead-letters/select.js';
import { type Stop, TOLERATED_SHARE, type VerifyTally } from '../core/dead-letters/verify.js';
import { counted, formatCount } from './format.js';

export const VERIFY_NOTE = `evt sends 1 letter, then 10, then more, and stops if over ${TOLERATED_SHARE * 100}% of a batch fail again.`;

export function describeDestination({ to, receivers, allConsumers, rate }: ReplayPreview): string {
  const receiver = to ?? (receivers.length === 1 ? receivers[0] : 'the subscription that failed');
  return `${receiver}${allConsumers ? '' : ' only'}, oldest first${rate === undefined ? '' : `, at ${rate} a second`}`;
}

/** Returns `allClear` only if the scan omitted nothing. */
export function describeNone({ omissions }: LeftOut, allClear: string): string {
  return omissions.length === 0 ? allClear : 'Found no dead letter among the messages that could be checked.';
}

export function notTriedOf({ selected, moved, failed, stale, unconfirmed }: MoveTally): number {
  return selected - moved - failed - stale - unconfirmed;
}

function leftovers(tally: MoveTally): (string | false)[] {
  return [
    tally.failed > 0 && `${formatCount(tally.failed)} could not be moved and stayed`,
    tally.unconfirmed > 0 && `${formatCount(tally.unconfirmed)} with an unknown outcome`,
    tally.stale > 0 && `${formatCount(tally.stale)} had been moved by someone else`,
  ];
}

/** `done` is the verb in the past tense, such as `Replayed`. */
export function describeMoves(done: string, tally: MoveTally): string {
  const { moved, selected } = tally;
  const notTried = notTriedOf(tally);
  return [
    `${done} ${moved === selected ? '' : `${formatCount(moved)} of `}${counted(selected, 'dead letter')}`,
    ...leftovers(tally),
    notTried > 0 && `${formatCount(notTried)} not tried; run it again to carry on`,
  ]
    .filter(Boolean)
    .join('; ');
}

/** The wording suits a replay that is still running as well as a finished replay. */
export function describeVerified(tally: VerifyTally): string {
  return [
    `${formatCount(tally.succeeded)} succeeded`,
    `${formatCount(tally.failedAgain)} failed again`,
    tally.unknown > 0 && `${formatCount(tally.unknown)} with no outcome yet`,
    ...leftovers(tally),
    `${formatCount(notTriedOf(tally))} not tried`,
  ]
    .filter(Boolean)
    .join(', ');
}

export function describeStop({ why, subscription, tried, died }: Stop): string {
  const share = tried === 1 ? 'the one letter tried' : `${formatCount(died)} of the last ${formatCount(tried)}`;
  const reasons: Record<Stop['why'], string> = {
    failures: `${share} failed again in ${subscription}`,
    timeout: `${subscription} gave no outcome in time`,
    paused: `${subscription} was paused`,
    'no-worker': `${subscription} has no worker any more`,
    interrupted: 'interrupted',
  };
  return `Stopped: ${reasons[why]}.`;
}
