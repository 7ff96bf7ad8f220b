import { compileFilter } from '../../core/filters/filter.js';

export const WHERE_FLAG = ['-w, --where <filter>', `CloudEvents SQL, such as "data.total > 100"`, checkFilter] as const;

function checkFilter(text: string, previous: string | undefined): string {
  compileFilter(text);
  // A second --where narrows the first. Dropping either filter would select more than was asked for.
  return previous === undefined ? text : `(${previous}) AND (${text})`;
}
