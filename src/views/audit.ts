import type { AuditEntry } from '../core/operations/audit.js';
import { formatDuration } from '../core/time/durations.js';

function isEmpty(value: unknown): boolean {
  if (typeof value === 'object') return value === null || Object.keys(value).length === 0;
  return value === undefined || value === false || value === 0;
}

function* pairsOf(facts: unknown): Generator<string> {
  if (typeof facts !== 'object' || facts === null) return;
  for (const [name, value] of Object.entries(facts)) {
    if (isEmpty(value)) continue;
    const isList = Array.isArray(value) && value.every((item) => typeof item === 'string');
    if (value === true) yield name;
    else if (typeof value === 'number' && name.endsWith('Ms')) yield `${name.slice(0, -2)}=${formatDuration(value)}`;
    else yield `${name}=${isList || typeof value !== 'object' ? value : JSON.stringify(value)}`;
  }
}

/** Describes an audited change and its result, omitting zero and empty values. The caller must escape the text. */
export function describeChange({ details, outcome, result, error }: AuditEntry): string {
  const endings = {
    started: 'still running, or cut off',
    failed: [...pairsOf(result), `failed: ${error}`].join(' '),
    done: [...pairsOf(result)].join(' '),
  };
  return [[...pairsOf(details)].join(' '), endings[outcome]].filter(Boolean).join(' → ');
}
