import { invalid, quoted } from '../errors.js';
import { MAX_PATTERN_BYTES } from '../limits.js';

export const ONE = Symbol('one segment');
export const ANY = Symbol('zero or more segments');
export type Segment = string | typeof ONE | typeof ANY;

const BRACKET = /\.?\[(?:'([^']*)'|"([^"]*)"|(\*\*?|\+|>))\]/g;
const WILDCARDS = new Set(['*', '**', '+', '>']);

/** Rewrites `$.Order['*']` as `Order.*`. */
function dotted(text: string): string {
  if (!text.includes('[') && !text.startsWith('$.')) return text;
  const plain = text.replace(BRACKET, (_, single, double, bare) => `.${single ?? double ?? bare}`);
  return plain.startsWith('$.') ? plain.slice(2) : text.startsWith('[') ? plain.replace(/^\./, '') : plain;
}

/** Validates a pattern and returns its dotted form, which is the form that is stored and shown. */
export function normalizePattern(text: string): string {
  if (text.length > MAX_PATTERN_BYTES) throw invalid('A pattern is over the limit of 64 KiB');
  const pattern = text === '$' ? '*' : dotted(text);
  if (pattern.search(BRACKET) !== -1) throw invalid(`Pattern ${quoted(text)}: brackets cannot be nested`);
  const names = pattern.split('.');
  for (const [index, name] of names.entries()) {
    const place = `Pattern ${quoted(text)}`;
    if (name === '') throw invalid(`${place}: segment ${index + 1} is empty`, 'Write it like Order.created or Order.*');
    if (name === '>' && index < names.length - 1) {
      throw invalid(`${place}: ">" may only come last`, 'Use ** for any number of segments in the middle.');
    }
    if (name.includes('*') && !WILDCARDS.has(name)) {
      throw invalid(
        `${place}: a wildcard cannot be inside a segment (${quoted(name)})`,
        `Use a whole segment, as in Order.*, or a filter: --where "type LIKE 'Ord%'"`,
      );
    }
  }
  // A type whose first segment is "$" keeps a prefix, so that normalizing twice changes nothing.
  return names[0] === '$' ? `$.${pattern}` : pattern;
}

/** Normalizes patterns and drops duplicates. An empty list becomes `*`, which matches every type. */
export function normalizePatterns(texts: readonly string[] = []): string[] {
  return texts.length === 0 ? ['*'] : [...new Set(texts.map(normalizePattern))];
}

export function segmentsOf(pattern: string): Segment[] {
  const names = dotted(normalizePattern(pattern)).split('.');
  return names.flatMap((name, index): Segment[] => {
    if (name === '**') return [ANY];
    if (name === '>' || (name === '*' && index === names.length - 1)) return [ONE, ANY];
    return [name === '*' || name === '+' ? ONE : name];
  });
}

/** Validates a type such as `$.Order.created`, and returns its dotted form. */
export function normalizeType(text: string): string {
  const type = dotted(text);
  if (/^[^*+>.]+(?:\.[^*+>.]+)*$/.test(type)) return type;
  const names = type.split('.');
  if (names.includes('')) throw invalid(`Type ${quoted(text)} has an empty segment`, 'Write it like Order.created');
  if (type.includes('*') || names.some((name) => WILDCARDS.has(name))) {
    throw invalid(`${quoted(text)} is a pattern, and an event needs one exact type`, 'Write it like Order.created');
  }
  return type;
}
