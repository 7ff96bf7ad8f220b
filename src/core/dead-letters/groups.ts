import type { Broker } from '../broker/broker.js';
import type { Letter } from '../broker/dead-letters.js';
import { groupOf } from './cause.js';
import { type LeftOut, type LetterSelector, nothingLeftOut, selectLetters } from './select.js';

/** Groups are capped because errors that contain names or prose can put every letter in a group of its own. */
export const MAX_GROUPS = 10_000;
const LONGEST_SAMPLE = 500;

export interface LetterGroup {
  id: string;
  subscription: string;
  error: string;
  count: number;
  firstAt: number;
  lastAt: number;
  /** The id of the newest letter. `sampleError` is that letter's error, unmasked. */
  sampleId: string;
  sampleError: string;
}

export interface Grouping {
  groups: LetterGroup[];
  total: number;
  /** The number of letters left out of every group because MAX_GROUPS had been reached. */
  ungrouped: number;
  leftOut: LeftOut;
}

function newGroup(letter: Letter): LetterGroup {
  const { id, error } = groupOf(letter);
  const { subscription, failedAt } = letter;
  return { id, subscription, error, count: 0, firstAt: failedAt, lastAt: failedAt, sampleId: '', sampleError: '' };
}

/** Groups the selected letters by subscription and cause, in one pass that keeps no letter in memory. */
export async function groupLetters(broker: Broker, selector: LetterSelector, signal: AbortSignal): Promise<Grouping> {
  const groups = new Map<string, LetterGroup>();
  const leftOut = nothingLeftOut();
  let total = 0;
  let ungrouped = 0;
  for await (const letters of selectLetters(broker, selector, { detail: 'summary', leftOut }, signal)) {
    total += letters.length;
    for (const letter of letters) {
      let group = groups.get(groupOf(letter).id);
      if (!group && groups.size < MAX_GROUPS) {
        group = newGroup(letter);
        groups.set(group.id, group);
      }
      if (!group) {
        ungrouped++;
        continue;
      }
      group.count++;
      group.firstAt = Math.min(group.firstAt, letter.failedAt);
      if (letter.failedAt < group.lastAt) continue;
      group.lastAt = letter.failedAt;
      group.sampleId = letter.id;
      group.sampleError = letter.error.slice(0, LONGEST_SAMPLE);
    }
  }
  const byName = (a: LetterGroup, b: LetterGroup) =>
    `${a.subscription}\n${a.error}` < `${b.subscription}\n${b.error}` ? -1 : 1;
  return { groups: [...groups.values()].sort((a, b) => b.count - a.count || byName(a, b)), total, ungrouped, leftOut };
}
