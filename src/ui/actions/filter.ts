import { checkFilter } from '../../core/filters/mistakes.js';
import { matchesEverything } from '../../core/patterns/match.js';
import { normalizePatterns, patternOfType } from '../../core/patterns/pattern.js';
import type { Dashboard } from '../dashboard-state.js';
import { prompt } from '../dialogs/prompt.js';
import type { EventQuery } from '../live/history.js';
import { confirmSideEffects } from './confirm-side-effects.js';

const WORD = /"([^"]*)"(?!\S)|'([^']*)'(?!\S)|(?:\{[^{}]*\}|(?<=\.)\([^()]*\)|\\.|[^\s,])+/g;
const PATTERN_SYNTAX = /^\$|[{|]|\.\(|(?:^|\.)(?:\*\*?|[+>#])(?:\.|$)/;
const OPERATOR = /[=<]|(?<!\.)\(|(?<!\.)>|\s(?:like|in|between|is)\s|^(?:not|exists)\s/i;
const MESSAGE_PARTS = [
  "headers['",
  'message.key',
  'message.route',
  'message.format',
  'message.encoding',
  'message.properties.',
];
const ATTRIBUTES = ['data.', 'type', 'subject', 'source', 'id', 'time', 'correlationid'];

/** Splits a line such as `Order.* where data.total > 100`. The word `where` is optional if the meaning is clear. */
export function splitFilter(text: string, types: readonly string[]): { words: string[]; where: string | undefined } {
  const words: string[] = [];
  for (const { 0: written, 1: double, 2: single, index } of text.matchAll(WORD)) {
    const rest = text.slice(index + written.length).trim();
    // A filter that is pasted from a command still has its shell quotes.
    if (written === '--where') return { words, where: rest.replace(/^(['"])(.*)\1$/s, '$2') };
    if (written.toLowerCase() === 'where') return { words, where: rest };
    const word = double ?? single ?? written;
    const isPattern = word !== written || PATTERN_SYNTAX.test(word) || types.includes(word);
    if (!isPattern && OPERATOR.test(text.slice(index).split(/\swhere\s/i, 1)[0] as string))
      return { words, where: text.slice(index).trim() };
    words.push(word);
  }
  return { words, where: undefined };
}

const quote = (pattern: string) => (/[\s,]/.test(pattern) ? `"${pattern}"` : pattern);

export function filterText({ patterns, where }: EventQuery): string {
  return [...(matchesEverything(patterns) ? [] : patterns.map(quote)), ...(where ? ['where', where] : [])].join(' ');
}

export async function showEvents(dashboard: Dashboard, selection: EventQuery): Promise<void> {
  const { session } = dashboard;
  const { sideEffects, state } = session.feed;
  const isApproved = sideEffects !== undefined && state !== 'on-request';
  if (isApproved || (await confirmSideEffects(dashboard, 'tail'))) session.select(selection, true);
}

/** Asks for patterns and a filter, starting from `selection`. `commandOf` gives the command that does the same. */
export function askQuery(
  dashboard: Dashboard,
  selection: EventQuery,
  commandOf: (query: EventQuery) => string,
): Promise<EventQuery | undefined> {
  const { session } = dashboard;
  const fields = session.broker.traits.foreign ? [...ATTRIBUTES, ...MESSAGE_PARTS] : ATTRIBUTES;
  const types = session.typeNames;
  const families = types.filter((type) => type.includes('.')).map((type) => `${type.split('.', 1)[0]}.*`);
  const patternWords = [...new Set(families), ...types.map(patternOfType)].map(quote);
  return prompt<EventQuery>(dashboard, {
    title: 'Patterns and filter, such as Order.* where data.total > 100',
    kind: 'filter',
    text: filterText(selection),
    read(text) {
      const { words, where } = splitFilter(text, types);
      const patterns = normalizePatterns(words);
      if (where !== undefined) checkFilter(where, session.broker.traits.foreign ? [] : patterns);
      return { patterns, where, search: selection.search };
    },
    facts: (query) => [['Same as', commandOf(query)]],
    words: (text) => ({
      word: (/[^\s,]*$/.exec(text.slice(-500))?.[0] ?? '').replace(/^\$\./, ''),
      known: splitFilter(text, types).where === undefined ? patternWords : fields,
    }),
  });
}

export async function askFilter(dashboard: Dashboard): Promise<void> {
  const commandOf = ({ patterns, where }: EventQuery) =>
    dashboard.command('tail', ...(matchesEverything(patterns) ? [] : patterns), ...(where ? ['--where', where] : []));
  const chosen = await askQuery(dashboard, dashboard.session.feed.selection, commandOf);
  if (!chosen) return;
  await showEvents(dashboard, chosen);
  dashboard.message.command = commandOf(chosen);
}
