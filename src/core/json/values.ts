import { invalid, messageOf } from '../errors.js';

// Both directions use the native JSON functions, and pass what those would spoil through a marked string.
const MARK = `\uE000${Math.random().toString(36).slice(2)}`;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, 'g');
/** Spelt out, which V8 searches for several times faster. */
const SIXTEEN_DIGITS = new RegExp('\\d'.repeat(16));
const LONG_INTEGER = /(?:^|[:,[])\s*-?\d{16}/;
const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|-?\d[\d.eE+-]*/g;

/** `JSON.parse`, but an integer whose digits a number would change becomes a bigint. */
export function parseJson(text: string): unknown {
  if (!SIXTEEN_DIGITS.test(text) || !LONG_INTEGER.test(text)) return JSON.parse(text);
  let inString = false;
  const marked = text.replace(ESCAPE_QUOTE_OR_NUMBER, (token) => {
    if (token === '"') inString = !inString;
    return !inString && /^-?\d{16,}$/.test(token) && String(Number(token)) !== token ? `"${MARK}${token}"` : token;
  });
  return JSON.parse(marked, (_, value: unknown) =>
    typeof value === 'string' && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

function keepExact(key: string, value: unknown): unknown {
  if (typeof value === 'bigint') return `${MARK}${value}`;
  const lost = value instanceof Map || value instanceof Set;
  if (lost || (typeof value === 'number' && !Number.isFinite(value))) {
    throw new Error(`${key === '' ? 'it' : `"${key}"`} is ${lost ? `a ${value.constructor.name}` : value}`);
  }
  return value;
}

/** `JSON.stringify`, but it writes a bigint, and refuses what would silently become `null` or `{}`. */
export function stringifyJson(value: unknown): string | undefined {
  try {
    // A replacer is three times slower, and only text with one of these in it can have lost anything.
    const plain: string | undefined = JSON.stringify(value);
    if (!plain?.includes('null') && !plain?.includes('{}')) return plain;
  } catch {
    // The replacer copes with a bigint, and meets any other error again.
  }
  try {
    const text: string | undefined = JSON.stringify(value, keepExact);
    return text?.includes(MARK) ? text.replace(MARKED, '$1') : text;
  } catch (error) {
    throw invalid(`The value cannot be written as JSON: ${messageOf(error)}`);
  }
}

/** JSON text that `stringifyRecord` writes out untouched. */
export class RawJson {
  constructor(readonly text: string) {}
}

/** One line of JSON for a result whose own members may be RawJson. */
export function stringifyRecord(record: object): string {
  let members = '';
  for (const [key, value] of Object.entries(record)) {
    if (value === undefined) continue;
    members += `,${JSON.stringify(key)}:${value instanceof RawJson ? value.text : JSON.stringify(value)}`;
  }
  return `{${members.slice(1)}}`;
}
