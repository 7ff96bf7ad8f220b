// Retries, delayed events and whatever was handed back. The soonest are on the sheet, and the rest in bundles.
import { NORMAL_LEVEL } from '../../../core/events/priority.js';
import type { Settings } from '../../../core/subscriptions/settings.js';
import type { Bundle, DeliveryItem, StoredState } from './subscription-state.js';

const KEPT_ON_SHEET = 200;
const A_BUNDLE = 500;

interface PartStorage {
  obsolete: number[];
  storeParts(values: object[]): Promise<number[]>;
  fetchParts<Value>(seqs: number[]): Promise<Value[]>;
}

const least = (values: number[]) => Math.min(...values);

export async function bundleExcess(draft: PartStorage, subState: StoredState): Promise<void> {
  const bundles = Math.floor((subState.waiting.length - KEPT_ON_SHEET) / A_BUNDLE);
  if (bundles <= 0) return;
  subState.waiting.sort(
    (a, b) =>
      (a.declined?.length ?? 0) - (b.declined?.length ?? 0) ||
      (a.dueAt ?? 0) - (b.dueAt ?? 0) ||
      a.position - b.position,
  );
  const groups = Array.from({ length: bundles }, () => subState.waiting.splice(-A_BUNDLE));
  for (const [index, seq] of (await draft.storeParts(groups)).entries()) {
    const items = groups[index] as DeliveryItem[];
    const positions = items.flatMap(({ position, letter }) => (letter ? [] : [position]));
    subState.bundles.push({
      seq,
      events: positions.length,
      replays: items.length - positions.length,
      dueAt: least(items.map(({ dueAt = 0 }) => dueAt)),
      level: least(items.map(({ level = NORMAL_LEVEL }) => level)),
      first: positions.length > 0 ? least(positions) : 0,
      last: Math.max(0, ...positions),
      heldUntil: Math.max(...items.map(({ retrying, dueAt = 0 }) => (retrying ? dueAt : 0))),
      declined: items[0]?.declined?.filter((mark) => items.every(({ declined }) => declined?.includes(mark))) ?? [],
    });
  }
}

/** When the last retry is due. */
export function heldUntil({ waiting, bundles }: StoredState): number {
  const times = [
    ...waiting.map(({ retrying, dueAt = 0 }) => (retrying ? dueAt : 0)),
    ...bundles.map((bundle) => bundle.heldUntil),
  ];
  return times.reduce((a, b) => Math.max(a, b), 0);
}

/** When something that is not due yet will be. */
export function nextDue({ waiting, bundles }: StoredState, now: number): number {
  return [...waiting, ...bundles].reduce(
    (soonest, { dueAt = 0 }) => (dueAt > now ? Math.min(soonest, dueAt) : soonest),
    Number.POSITIVE_INFINITY,
  );
}

/** Replays come first, then the more urgent, then the older. */
function orderFor({ ordered, strategy }: Settings): (a: DeliveryItem, b: DeliveryItem) => number {
  return (a, b) =>
    Number(!a.letter) - Number(!b.letter) ||
    (strategy === 'priority' ? (a.level ?? NORMAL_LEVEL) - (b.level ?? NORMAL_LEVEL) : 0) ||
    (ordered ? 0 : (a.dueAt ?? 0) - (b.dueAt ?? 0)) ||
    (a.letter ?? a.position) - (b.letter ?? b.position);
}

/** An item that nothing in the bundle comes before. */
function boundOf({ replays, level, dueAt, first }: Bundle): DeliveryItem {
  return { letter: replays > 0 ? -1 : undefined, level, dueAt, position: first };
}

/** The first so many items that are due to a worker, in order. Bundles that may hold any are put back on the sheet. */
export async function dueItems(
  draft: PartStorage,
  subState: StoredState,
  settings: Settings,
  { mark, now, count }: { mark: string; now: number; count: number },
): Promise<DeliveryItem[]> {
  const order = orderFor(settings);
  const isDue = ({ dueAt = 0, declined }: Pick<DeliveryItem, 'dueAt' | 'declined'>) =>
    dueAt <= now && !declined?.includes(mark);
  let due = subState.waiting.filter(isDue).sort(order).slice(0, count);
  for (const bundle of subState.bundles.filter(isDue).sort((a, b) => order(boundOf(a), boundOf(b)))) {
    if (due.length === count && order(boundOf(bundle), due.at(-1) as DeliveryItem) >= 0) break;
    const items = (await draft.fetchParts<DeliveryItem[]>([bundle.seq]))[0] as DeliveryItem[];
    subState.bundles.splice(subState.bundles.indexOf(bundle), 1);
    draft.obsolete.push(bundle.seq);
    subState.waiting.push(...items);
    due = [...due, ...items.filter(isDue)].sort(order).slice(0, count);
  }
  return due;
}

/** The waiting events, replays apart, with a position in a range. */
export async function waitingBetween(
  draft: PartStorage,
  subState: StoredState,
  first: number,
  last: number,
): Promise<DeliveryItem[]> {
  const overlapping = subState.bundles.filter((bundle) => bundle.first <= last && bundle.last >= first);
  const items = [
    ...subState.waiting,
    ...(await draft.fetchParts<DeliveryItem[]>(overlapping.map(({ seq }) => seq))).flat(),
  ];
  return items.filter(({ position, letter }) => !letter && position >= first && position <= last);
}
