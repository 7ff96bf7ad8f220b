// Retries, delayed events and whatever was handed back. The soonest are on the sheet, and the rest in bundles.
import { NORMAL_LEVEL } from '../../../core/events/priority.js';
import type { Settings } from '../../../core/subscriptions/settings.js';
import type { Bundle, Item, Sheet } from './sheet.js';

const KEPT_ON_SHEET = 200;
const A_BUNDLE = 500;

interface Aside {
  spent: number[];
  setAside(values: object[]): Promise<number[]>;
  fetch<Value>(seqs: number[]): Promise<Value[]>;
}

const least = (values: number[]) => Math.min(...values);

export async function bundleExcess(draft: Aside, sheet: Sheet): Promise<void> {
  const bundles = Math.floor((sheet.waiting.length - KEPT_ON_SHEET) / A_BUNDLE);
  if (bundles <= 0) return;
  sheet.waiting.sort(
    (a, b) =>
      (a.declined?.length ?? 0) - (b.declined?.length ?? 0) ||
      (a.dueAt ?? 0) - (b.dueAt ?? 0) ||
      a.position - b.position,
  );
  const groups = Array.from({ length: bundles }, () => sheet.waiting.splice(-A_BUNDLE));
  for (const [index, seq] of (await draft.setAside(groups)).entries()) {
    const items = groups[index] as Item[];
    const positions = items.flatMap(({ position, letter }) => (letter ? [] : [position]));
    sheet.bundles.push({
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
export function heldUntil({ waiting, bundles }: Sheet): number {
  const times = [
    ...waiting.map(({ retrying, dueAt = 0 }) => (retrying ? dueAt : 0)),
    ...bundles.map((bundle) => bundle.heldUntil),
  ];
  return times.reduce((a, b) => Math.max(a, b), 0);
}

/** When something that is not due yet will be. */
export function nextDue({ waiting, bundles }: Sheet, now: number): number {
  return [...waiting, ...bundles].reduce(
    (soonest, { dueAt = 0 }) => (dueAt > now ? Math.min(soonest, dueAt) : soonest),
    Number.POSITIVE_INFINITY,
  );
}

/** Replays come first, then the more urgent, then the older. */
function orderFor({ ordered, strategy }: Settings): (a: Item, b: Item) => number {
  return (a, b) =>
    Number(!a.letter) - Number(!b.letter) ||
    (strategy === 'priority' ? (a.level ?? NORMAL_LEVEL) - (b.level ?? NORMAL_LEVEL) : 0) ||
    (ordered ? 0 : (a.dueAt ?? 0) - (b.dueAt ?? 0)) ||
    (a.letter ?? a.position) - (b.letter ?? b.position);
}

/** An item that nothing in the bundle comes before. */
function boundOf({ replays, level, dueAt, first }: Bundle): Item {
  return { letter: replays > 0 ? -1 : undefined, level, dueAt, position: first };
}

/** The first so many items that are due to a worker, in order. Bundles that may hold any are put back on the sheet. */
export async function dueItems(
  draft: Aside,
  sheet: Sheet,
  settings: Settings,
  { mark, now, count }: { mark: string; now: number; count: number },
): Promise<Item[]> {
  const order = orderFor(settings);
  const isDue = ({ dueAt = 0, declined }: Pick<Item, 'dueAt' | 'declined'>) =>
    dueAt <= now && !declined?.includes(mark);
  let due = sheet.waiting.filter(isDue).sort(order).slice(0, count);
  for (const bundle of sheet.bundles.filter(isDue).sort((a, b) => order(boundOf(a), boundOf(b)))) {
    if (due.length === count && order(boundOf(bundle), due.at(-1) as Item) >= 0) break;
    const items = (await draft.fetch<Item[]>([bundle.seq]))[0] as Item[];
    sheet.bundles.splice(sheet.bundles.indexOf(bundle), 1);
    draft.spent.push(bundle.seq);
    sheet.waiting.push(...items);
    due = [...due, ...items.filter(isDue)].sort(order).slice(0, count);
  }
  return due;
}

/** The waiting events, replays apart, with a position in a range. */
export async function waitingBetween(draft: Aside, sheet: Sheet, first: number, last: number): Promise<Item[]> {
  const overlapping = sheet.bundles.filter((bundle) => bundle.first <= last && bundle.last >= first);
  const items = [...sheet.waiting, ...(await draft.fetch<Item[]>(overlapping.map(({ seq }) => seq))).flat()];
  return items.filter(({ position, letter }) => !letter && position >= first && position <= last);
}
