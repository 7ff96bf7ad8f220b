// An entry id is a millisecond timestamp and a sequence number.
export const BEFORE_ALL = '0-0';
export const LAST_SEQUENCE = 2n ** 64n - 1n;

/** Compares ids as text, because either half of an id may be too large for a JavaScript number. */
export function compareIds(a: string, b: string): number {
  const [dashA, dashB] = [a.indexOf('-'), b.indexOf('-')];
  if (dashA !== dashB) return dashA - dashB;
  if (a.length !== b.length && b.startsWith(a.slice(0, dashA))) return a.length - b.length;
  return a < b ? -1 : a > b ? 1 : 0;
}

export function idBefore(id: string): string {
  const [time, sequence] = id.split('-').map(BigInt) as [bigint, bigint];
  if (sequence > 0n) return `${time}-${sequence - 1n}`;
  return time === 0n ? BEFORE_ALL : `${time - 1n}-${LAST_SEQUENCE}`;
}

const LATEST_TIME = 253_402_300_799_999;

/** Returns the time in an entry id. It is capped, because a producer may choose ids that are not timestamps. */
export function timeOfId(id: string): number {
  // A tail calls this for every entry, and `parseInt` is several times slower for numbers of this size.
  let time = 0;
  for (let at = 0; at < id.length && id[at] !== '-'; at++) time = time * 10 + id.charCodeAt(at) - 48;
  return Math.min(time, LATEST_TIME);
}

export const lastIdAt = (time: number) => (time < 0 ? BEFORE_ALL : `${Math.floor(time)}-${LAST_SEQUENCE}`);

export const millisecondOf = (id: string) => id.slice(0, id.indexOf('-'));

export const earliest = (ids: (string | undefined)[]) => ids.filter((id) => id !== undefined).sort(compareIds)[0];

export const idAfter = (id: string) => id.replace(/\d+$/, (sequence) => String(BigInt(sequence) + 1n));

/** Whether an id is a timestamp, as Redis generates them, and not a number that a producer chose. */
export const isFromClock = (id: string) => millisecondOf(id).length === 13;
