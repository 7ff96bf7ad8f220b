import { ANY, ONE, segmentsOf } from '../../../core/patterns/pattern.js';

/** Whether some subject fits both. Either may have wildcards. */
export function subjectsOverlap(a: string, b: string): boolean {
  const [left, right] = [a.split('.'), b.split('.')];
  for (const [index, token] of left.entries()) {
    const other = right[index];
    if (other === undefined) return false;
    if (token === '>' || other === '>') return true;
    if (token !== other && token !== '*' && other !== '*') return false;
  }
  return left.length === right.length;
}

/** Whether everything that fits `subject`, which may have wildcards too, fits the filter. */
export function subjectMatches(filter: string, subject: string): boolean {
  const [wide, narrow] = [filter.split('.'), subject.split('.')];
  for (const [index, token] of wide.entries()) {
    const other = narrow[index];
    if (other === undefined) return false;
    if (token === '>') return true;
    if (other === '>' || (token !== '*' && token !== other)) return false;
  }
  return wide.length === narrow.length;
}

export interface PatternFilter {
  /** Takes in every type of the pattern. */
  filter: string;
  /** And no other. */
  exact: boolean;
}

/** `spell` gives a segment's token. */
export function filterOf(pattern: string, spell: (segment: string) => string): PatternFilter {
  const segments = segmentsOf(pattern);
  const any = segments.indexOf(ANY);
  const tokens = segments
    .slice(0, any === -1 ? undefined : any)
    .map((segment) => (segment === ONE ? '*' : spell(segment as string)));
  if (any === -1) return { filter: tokens.join('.'), exact: true };
  // ">" needs at least one token, so it takes the place of the one before unless more must follow.
  if (segments.slice(any).some((segment) => segment !== ANY))
    return { filter: [...tokens, '>'].join('.'), exact: false };
  return { filter: [...tokens.slice(0, -1), '>'].join('.'), exact: any === 0 || segments[any - 1] === ONE };
}

/** One filter that takes in all of these, as a consumer on 2.9 can have only one. */
export function coveringFilter(filters: readonly string[]): string {
  return filters.reduce((a, b) => {
    const [left, right] = [a.split('.'), b.split('.')];
    const tokens = left.slice(0, right.length).map((token, index) => (token === right[index] ? token : '*'));
    const isOpen = left.length !== right.length || left.at(-1) === '>' || right.at(-1) === '>';
    return (isOpen ? tokens.with(-1, '>') : tokens).join('.');
  });
}
