// Replaying and purging pending entries.
import { PAGE } from '../../core/broker/broker.js';
import type { IntendedMove, LetterRef, LetterResults, MoveReview, Replay } from '../../core/broker/dead-letters.js';
import { EvtError, invalid, messageOf } from '../../core/errors.js';
import { StoredEvent } from '../../core/events/stored-event.js';
import { PageSize } from '../operated/page-size.js';
import type { Connection } from './connection.js';
import { bytesOf, fieldsAfterEdit } from './entries.js';
import { consumersOf, findGroups, type Group, groupsOf, pendingPages, requireGroup } from './groups.js';
import { compareIds } from './ids.js';
import { fetchEntries, streamInfo } from './keys.js';

/** Longer than any worker waits before it reclaims an entry. */
const RIPE_MS = 365 * 24 * 3600 * 1000;
const GONE = 'its entry was trimmed or deleted, so it can only be purged';

interface Stuck {
  ref: LetterRef;
  /** Its place in the request. */
  index: number;
  id: string;
  owner: string;
}

export const refStartOf = ({ name }: Group) => `${encodeURIComponent(name)} `;
const idsOf = (letters: Stuck[]) => letters.map(({ id }) => id);

/** Gives `act` each group's letters that are still dead, in order. The rest are stale. */
async function eachGroup(
  redis: Connection,
  refs: LetterRef[],
  act: (group: Group, letters: Stuck[], results: LetterResults) => Promise<unknown>,
): Promise<LetterResults> {
  const results: LetterResults = { stale: [], failed: [] };
  const shares = new Map<string, Map<string, number>>();
  for (let index = 0; index < refs.length; ) {
    const first = refs[index] as LetterRef;
    const start = first.slice(0, first.indexOf(' ') + 1);
    const share = shares.get(start) ?? new Map();
    shares.set(start, share);
    for (let ref = refs[index]; ref?.startsWith(start); ref = refs[++index]) share.set(ref.slice(start.length), index);
  }
  for (const [name, wanted] of shares) {
    const [group] = await findGroups(redis, decodeURIComponent(name.trimEnd()));
    const ids = [...wanted.keys()].sort(compareIds);
    const letters: Stuck[] = [];
    for await (const page of group ? pendingPages(redis, group, ids[0], ids.at(-1)) : [])
      for (const [id, owner, , deliveries] of page) {
        const index = wanted.get(id);
        if (index !== undefined && deliveries >= redis.address.deadAfter && wanted.delete(id))
          letters.push({ ref: refs[index] as LetterRef, index, id, owner });
      }
    for (const index of wanted.values()) results.stale.push(refs[index] as LetterRef);
    if (group && letters.length > 0) await act(group, letters, results);
  }
  return results;
}

const ack = async (redis: Connection, { key, group }: Group, ids: string[]) =>
  ids.length === 0 ? 0 : redis.call('xack', key, group, ids);

export function acknowledge(redis: Connection, refs: LetterRef[]): Promise<LetterResults> {
  return eachGroup(redis, refs, (group, letters) => ack(redis, group, idsOf(letters)));
}

/** Claiming an entry whose data is gone would silently drop it from the pending list. */
async function withData(redis: Connection, key: string, letters: Stuck[], { failed }: LetterResults): Promise<Stuck[]> {
  const { firstId, deletedId } = (await streamInfo(redis, key)) ?? {};
  const oldest = (letters[0] as Stuck).id;
  if (firstId && deletedId && compareIds(oldest, firstId) >= 0 && compareIds(oldest, deletedId) > 0) return letters;
  const gone = new Set(letters.filter(({ id }) => firstId === undefined || compareIds(id, firstId) < 0));
  const doubtful = letters.filter(
    (letter) => !gone.has(letter) && (deletedId === undefined || compareIds(letter.id, deletedId) <= 0),
  );
  for await (const [letter, fields] of withFields(redis, key, doubtful))
    for (const [at, one] of letter.entries()) if (!fields[at]) gone.add(one);
  for (const { ref } of gone) failed.push({ ref, reason: GONE });
  return letters.filter((letter) => !gone.has(letter));
}

async function* withFields(
  redis: Connection,
  key: string,
  letters: Stuck[],
): AsyncGenerator<[Stuck[], (Buffer[] | undefined)[]]> {
  const size = new PageSize(PAGE);
  for (let at = 0; at < letters.length; ) {
    const page = letters.slice(at, at + size.count);
    const entries = await fetchEntries(redis, key, idsOf(page));
    size.saw(entries.length, bytesOf(entries.filter((entry) => entry !== undefined)));
    at += page.length;
    yield [page, entries.map((entry) => entry?.[1])];
  }
}

/** Gives each entry a count of 0 and a long idle time in `target`, so that the group's next reclaim takes it. */
async function ripen(
  redis: Connection,
  group: Group,
  target: Group,
  letters: Stuck[],
  results: LetterResults,
): Promise<void> {
  const isMoving = target.name !== group.name;
  const newOwner = isMoving
    ? ((await consumersOf(redis, target)).sort((a, b) => a.idle - b.idle)[0]?.name ?? 'evt')
    : undefined;
  const byOwner = new Map<string, Stuck[]>();
  for (const letter of await withData(redis, group.key, letters, results))
    if (!byOwner.get(newOwner ?? letter.owner)?.push(letter)) byOwner.set(newOwner ?? letter.owner, [letter]);
  for (const [owner, owned] of byOwner) {
    const options = ['IDLE', RIPE_MS, 'RETRYCOUNT', 0, 'JUSTID', ...(isMoving ? ['FORCE'] : [])];
    const claimed = await redis.call<string[]>('xclaim', target.key, target.group, owner, 0, idsOf(owned), options);
    if (isMoving) await ack(redis, group, claimed);
    const done = claimed.length < owned.length ? new Set(claimed) : undefined;
    for (const { id, ref } of done ? owned : []) if (!done?.has(id)) results.stale.push(ref);
  }
}

/** Added first and acknowledged second: a crash in between leaves a duplicate, never a loss. */
async function addAgain(
  redis: Connection,
  group: Group,
  letters: Stuck[],
  edited: string[] | undefined,
  { failed }: LetterResults,
) {
  for await (const [page, entries] of withFields(redis, group.key, letters)) {
    const adding: { letter: Stuck; fields: (Buffer | string)[] }[] = [];
    for (const [at, letter] of page.entries()) {
      const [fields, edit] = [entries[at], edited?.[letter.index]];
      try {
        if (!fields) throw invalid(GONE);
        adding.push({ letter, fields: edit === undefined ? fields : fieldsAfterEdit(fields, StoredEvent.of(edit)) });
      } catch (error) {
        failed.push({ ref: letter.ref, reason: messageOf(error) });
      }
    }
    const replies = await redis.pipeline(adding.map(({ fields }) => ['xadd', group.key, '*', ...fields]));
    const added: string[] = [];
    for (const [at, { letter }] of adding.entries()) {
      if (replies[at] instanceof EvtError) failed.push({ ref: letter.ref, reason: messageOf(replies[at]) });
      else added.push(letter.id);
    }
    await ack(redis, group, added);
  }
}

async function targetOf(redis: Connection, group: Group, to: string | undefined): Promise<Group> {
  const target = to === undefined ? group : await requireGroup(redis, to);
  if (target.key === group.key) return target;
  throw new EvtError('unsupported', `Cannot replay from ${group.name} to ${to}, a group of another stream`, {
    hint: 'An entry can be handed only to another group of its own stream.',
  });
}

export function replay(redis: Connection, { refs, edited, to, allConsumers }: Replay): Promise<LetterResults> {
  return eachGroup(redis, refs, async (group, letters, results) => {
    const target = await targetOf(redis, group, to);
    if (allConsumers) return addAgain(redis, group, letters, edited, results);
    if (!edited) return ripen(redis, group, target, letters, results);
    await assertAlone(redis, target);
    return addAgain(redis, group, letters, edited, results);
  });
}

async function othersOf(redis: Connection, { key, name }: Group): Promise<string[]> {
  return (await groupsOf(redis, key)).map((other) => other.name).filter((other) => other !== name);
}

async function assertAlone(redis: Connection, group: Group): Promise<void> {
  const others = await othersOf(redis, group);
  if (others.length > 0)
    throw invalid(
      `An edited event is a new entry of ${group.key}, so ${others.join(', ')} would receive it too`,
      'Add --all-consumers to replay all the same.',
    );
}

export async function reviewMove(
  redis: Connection,
  { verb, refs, edited, to, allConsumers }: IntendedMove,
): Promise<MoveReview> {
  if (verb === 'purge') return { notes: ['Each is acknowledged for its group. The entry stays in the stream.'] };
  const names = new Set<string>();
  for (const page of refs) for (const ref of page) names.add(ref.slice(0, ref.indexOf(' ')));
  const notes = new Set<string>();
  for (const name of names) {
    const target = await targetOf(redis, await requireGroup(redis, decodeURIComponent(name)), to);
    if (edited && !allConsumers) await assertAlone(redis, target);
    const others = allConsumers ? await othersOf(redis, target) : [];
    notes.add(
      edited || allConsumers
        ? `Each is added to ${target.key} again, with a new id, for every reader${others.length > 0 ? `, ${others.join(', ')} included` : ''}.`
        : 'They stay pending until a worker reclaims them (XAUTOCLAIM, XCLAIM or XREADGROUP 0). For workers that read only ">", use --all-consumers.',
    );
  }
  return { notes: [...notes] };
}
