import { invalid, quoted } from '../errors.js';

/** The priorities, most urgent first. A priority level is an index into this list. */
export const PRIORITIES = ['critical', 'high', 'normal', 'low', 'bulk'] as const;
export type Priority = (typeof PRIORITIES)[number];
export const NORMAL_LEVEL = 2;

/** An unknown priority counts as normal, as another system may use the `priority` attribute differently. */
export function levelOf(priority: unknown): number {
  const level = PRIORITIES.indexOf(priority as Priority);
  return level === -1 ? NORMAL_LEVEL : level;
}

export function parsePriority(text: string): Priority {
  if (PRIORITIES.includes(text as Priority)) return text as Priority;
  throw invalid(`${quoted(String(text))} is not a priority`, `Use one of ${PRIORITIES.join(', ')}.`);
}
