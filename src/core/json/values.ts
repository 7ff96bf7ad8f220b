import { invalid, messageOf } from '../errors.js';

// A prefix that lets large integers pass through `JSON.parse` and `JSON.stringify` as strings.
const MARK = `\uE000${Math.random().toString(36).slice(2)}`;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, 'g');
/** V8 searches for sixteen repeated `\d` several times faster than for `\d{16}`. */
const SIXTEEN_DIGITS = new RegExp('\\d'.repeat(16));
const LONG_INTEGER = /(?:^|[:,[])\s*-?\d{16}/;
const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|-?\d[\d.eE+-]*/g;

/** Works like `JSON.parse`, but returns a bigint for an integer whose digits a number would change. */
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

/** Works like `JSON.stringify`, but writes bigints, and rejects values that would silently become `null` or `{}`. */
export function stringifyJson(value: unknown): string | undefined {
  try {
    // Tries without the slow replacer first. Only output that contains `null` or `{}` can have lost a value.
    const plain: string | undefined = JSON.stringify(value);
    if (!plain?.includes('null') && !plain?.includes('{}')) return plain;
  } catch {
    // The second pass handles bigints, and throws any other error again.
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

/** Works like `JSON.stringify` on an object, but writes each top-level RawJson member unchanged. */
export function stringifyRecord(record: object): string {
  let members = '';
  for (const [key, value] of Object.entries(record)) {
    if (value === undefined) continue;
    members += `,${JSON.stringify(key)}:${value instanceof RawJson ? value.text : JSON.stringify(value)}`;
  }
  return `{${members.slice(1)}}`;
}
