import type { Desk } from '../desk.js';
import { prompt } from '../dialogs/prompt.js';

/** Empty text ends a search. */
export function askSearch(desk: Desk, text: string): Promise<string | undefined> {
  return prompt(desk, { title: 'Search for text, in any letter case', kind: 'search', text, read: (typed) => typed });
}
