// What the workers of one process agree between them: who starts first, and when a suspect runs alone.
import { poll } from '../time/waiting.js';

export interface ScheduledWorker {
  readonly rank: number;
  /** Handlers that are running now. */
  readonly running: number;
  /** Starts whatever may start. */
  pump(): void;
}

/** Other subscriptions give way to suspects for this long at most, as one must never hold up another. */
const GIVE_WAY_MS = 2000;

const members = new Set<ScheduledWorker>();
const due = new Set<ScheduledWorker>();
let holder: ScheduledWorker | undefined;
let suspects: Promise<unknown> = Promise.resolve();

export function join(member: ScheduledWorker): void {
  members.add(member);
}

export function leave(member: ScheduledWorker): void {
  members.delete(member);
}

/** Pumps on the next turn of the event loop, higher ranks first. */
export function requestTurn(member: ScheduledWorker): void {
  if (due.size === 0) setImmediate(takeTurns);
  due.add(member);
}

function takeTurns(): void {
  const order = [...due].sort((a, b) => b.rank - a.rank);
  due.clear();
  for (const member of order) member.pump();
}

export function mustGiveWay(member: ScheduledWorker): boolean {
  return holder !== undefined && holder !== member;
}

/** Runs `work` with no other suspect in the process and, for a while, no other handler. */
export function runAlone(member: ScheduledWorker, work: () => Promise<void>): Promise<void> {
  const turn = suspects.then(async () => {
    const patience = AbortSignal.timeout(GIVE_WAY_MS);
    const reopen = () => {
      if (holder !== member) return;
      holder = undefined;
      for (const other of members) requestTurn(other);
    };
    holder = member;
    patience.addEventListener('abort', reopen);
    try {
      await poll(async () => [...members].every((other) => other.running === 0) || undefined, patience);
      await work();
    } finally {
      patience.removeEventListener('abort', reopen);
      reopen();
    }
  });
  suspects = turn.catch(() => undefined);
  return turn;
}
