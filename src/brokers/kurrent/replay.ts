// The server replays a group's parked messages itself, from the oldest up to a number, to that group alone.
import type { IntendedMove, LetterRef, LetterResults, MoveReview, Replay } from '../../core/broker/dead-letters.js';
import { EvtError } from '../../core/errors.js';
import { poll } from '../../core/time/waiting.js';
import type { Connection } from './connection.js';
import { parkedStreamOf, parseRef } from './parked.js';
import { ALL, type Group, listGroups } from './subscriptions.js';
import { firstEntry, readEntries } from './wire.js';

const CONFIRM_MS = 30_000;

function refuseChanges({ edited, to }: { edited: unknown; to?: string | undefined }, name: string): void {
  if (!edited && (to === undefined || to === name)) return;
  throw new EvtError(
    'unsupported',
    'KurrentDB replays parked messages only as they are, to the group that parked them',
    {
      hint: 'Leave out --set, --edit and --to. A corrected event is a new one: evt publish TYPE --stream NAME',
    },
  );
}

async function oldestNumber(connection: Connection, group: Group): Promise<number> {
  const oldest = await firstEntry(connection, { stream: parkedStreamOf(group), from: 'start' });
  return oldest?.own.revision ?? Number.POSITIVE_INFINITY;
}

/** Refuses a selection that leaves out a letter older than one that it takes in, as the server would replay that too. */
export async function reviewReplay(connection: Connection, move: IntendedMove): Promise<MoveReview> {
  const groups = new Map((await listGroups(connection)).map((group) => [group.name, group]));
  const next = new Map<Group, number>();
  for (const refs of move.refs)
    for (const { name, number } of refs.map(parseRef)) {
      refuseChanges(move, name);
      const group = groups.get(name);
      if (!group) continue;
      const expected = next.get(group) ?? (await oldestNumber(connection, group));
      if (number > expected)
        throw new EvtError(
          'unsupported',
          `KurrentDB replays parked messages oldest first, and this selection leaves out an older one of ${name}`,
          { hint: 'Replay all of them, or the oldest few with --limit N.' },
        );
      next.set(group, Math.max(expected, number + 1));
    }
  const idle = [...next.keys()].filter(({ connections }) => connections.length === 0).map(({ name }) => name);
  const notes = ['The server keeps them in memory until they are handled, and drops any whose event has been deleted.'];
  if (idle.length > 0)
    notes.push(`No consumer is connected to ${idle.join(', ')}: a server restart before one is would lose the replay.`);
  return { notes };
}

async function replayGroup(connection: Connection, group: Group, refs: LetterRef[], results: LetterResults) {
  const { eventSource, groupName } = group;
  const wanted = new Map(refs.map((ref) => [parseRef(ref).number, ref]));
  const due: LetterRef[] = [];
  let stopAt = 0;
  let firstUnwanted = Number.POSITIVE_INFINITY;
  const oldest = { stream: parkedStreamOf(group), from: await oldestNumber(connection, group), count: refs.length };
  for await (const entries of Number.isFinite(oldest.from) ? readEntries(connection, oldest) : [])
    for (const { own, event } of entries) {
      const ref = wanted.get(own.revision);
      if (ref === undefined) firstUnwanted = Math.min(firstUnwanted, own.revision);
      if (ref === undefined || own.revision > firstUnwanted) continue;
      wanted.delete(own.revision);
      (event ? due : results.stale).push(ref);
      // Despite the client's documentation this is no count, but the first number that stays parked.
      stopAt = own.revision + 1;
    }
  for (const [number, ref] of wanted) {
    if (number < oldest.from) results.stale.push(ref);
    else results.failed.push({ ref, reason: `An older message of ${group.name} is still parked` });
  }
  if (stopAt === 0) return;
  await connection.ask(`replay the parked messages of ${group.name}`, (client) =>
    eventSource === ALL
      ? client.replayParkedMessagesToAll(groupName, { stopAt })
      : client.replayParkedMessagesToStream(eventSource, groupName, { stopAt }),
  );
  // The server answers before it has begun, and ignores the request while another replay runs.
  const isDone = async () => (await oldestNumber(connection, group)) >= stopAt || undefined;
  if (await poll(isDone, AbortSignal.timeout(CONFIRM_MS))) return;
  const reason = `The server accepted the replay of ${group.name}, but had not carried it out after 30s`;
  for (const ref of due) results.failed.push({ ref, reason });
}

export async function replayParked(connection: Connection, { refs, edited, to }: Replay): Promise<LetterResults> {
  const shares = new Map<string, LetterRef[]>();
  for (const ref of refs) {
    const { name } = parseRef(ref);
    refuseChanges({ edited, to }, name);
    if (!shares.get(name)?.push(ref)) shares.set(name, [ref]);
  }
  const results: LetterResults = { stale: [], failed: [] };
  const groups = await listGroups(connection);
  for (const [name, share] of shares) {
    const group = groups.find((candidate) => candidate.name === name);
    if (group) await replayGroup(connection, group, share, results);
    else results.stale.push(...share);
  }
  return results;
}
