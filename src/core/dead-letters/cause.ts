import { createHash } from 'node:crypto';
import type { Letter } from '../broker/dead-letters.js';

export interface Cause {
  /** The same for the same subscription and cause, on any machine and at any time. */
  id: string;
  /** The error with its numbers, ids and addresses masked. */
  error: string;
}

const MAX_CAUSE_LENGTH = 300;
const REMEMBERED = 10_000;

/** Where one of these matches, the text stays: a status or exit code is the cause itself. */
const CODE = String.raw`\b(?:HTTP(?:/[\d.]+)?|SMTP|status(?:[ _-]?code)?|code|errno|error|sqlstate|responded(?: with)?|returned|exited with)["']?[ :=#(]{1,3}["']?\d{1,5}(?:[ -]\d\.\d\.\d+)?(?![\w-]|\.\d)|^[1-5]\d\d(?=$|[ :])|\b[1-5]\d\d(?= (?:Bad|Unauthorized|Payment|Forbidden|Not|Method|Request|Conflict|Gone|Unprocessable|Too|Internal|Service|Gateway|error|response|status|from)\b)|\b(?:ORA-|E|SQL)\d{3,5}\b`;

const MASKS: [string, string][] = [
  ['', CODE],
  [
    '<time>',
    String.raw`\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.,]*(?:Z|[+-]\d\d:?\d\d)?)?|\b\d\d:\d\d:\d\d(?:\.\d+)?\b(?!:)`,
  ],
  ['<email>', String.raw`<?[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+>?`],
  ['<id>', String.raw`\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b0x[0-9a-f]+\b`],
  [
    '<address>',
    String.raw`\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?|\[?(?:(?:[0-9a-f]{1,4}:){3,7}[0-9a-f]{1,4}|(?<!\w)(?:[0-9a-f]{1,4}(?::[0-9a-f]{1,4})*)?::[0-9a-f]{1,4}(?::[0-9a-f]{1,4})*)\b(?:\]:\d+|\])?`,
  ],
  ['<n>', String.raw`(?<![a-z\d])\d+(?:[.,]\d+)*(?=(?:[mnuµ]?s|m|h|d|[kmg]?i?b|x|st|nd|rd|th)?(?![a-z\d]))`],
  ['<id>', String.raw`(?<![a-z\d])(?:(?=[a-z]*\d)(?:[0-9a-f]{4,}|[a-z\d]{8,})|[a-f]{8,})(?![a-z\d])`],
  ['<n>', String.raw`\d+`],
];
const VARIABLE = new RegExp(MASKS.map(([, source]) => `(${source})`).join('|'), 'gi');

export function maskError(error: string): string {
  const masked = error
    .trim()
    .slice(0, 2 * MAX_CAUSE_LENGTH)
    .replace(
      VARIABLE,
      (text: string, ...groups: unknown[]) => MASKS[groups.findIndex((group) => group !== undefined)]?.[0] || text,
    );
  return masked.replace(/\s+/g, ' ').slice(0, MAX_CAUSE_LENGTH);
}

const known = new Map<string, Cause>();

export function groupOf({ subscription, error }: Pick<Letter, 'subscription' | 'error'>): Cause {
  const masked = maskError(error);
  const key = `${subscription}\n${masked}`;
  let cause = known.get(key);
  if (!cause) {
    // An id that happens to hold only digits belongs with the others of its kind.
    const id = createHash('sha256').update(key.replaceAll('<id>', '<n>')).digest('hex').slice(0, 8);
    cause = { id, error: masked };
    if (known.size >= REMEMBERED) known.clear();
    known.set(key, cause);
  }
  return cause;
}
