import { checkFilter } from '../../core/filters/mistakes.js';

export const WHERE_FLAG = ['-w, --where <filter>', `CloudEvents SQL, such as "data.total > 100"`, addFilter] as const;

function addFilter(text: string, previous: string | undefined): string {
  checkFilter(text);
  // A second --where narrows the first. Dropping either filter would select more than was asked for.
  return previous === undefined ? text : `(${previous}) AND (${text})`;
}
