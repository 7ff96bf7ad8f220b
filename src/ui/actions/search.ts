import type { Dashboard } from '../dashboard-state.js';
import { prompt } from '../dialogs/prompt.js';

export function askSearch(dashboard: Dashboard, text: string): Promise<string | undefined> {
  return prompt(dashboard, {
    title: 'Search for text, in any letter case',
    kind: 'search',
    text,
    read: (typed) => typed,
  });
}
