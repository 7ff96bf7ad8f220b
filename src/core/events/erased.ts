import { memberList, objectOf } from '../json/members.js';

/** An event's compact JSON, as a part of a buffer. */
interface EventBytes {
  bytes: Buffer;
  start: number;
  end: number;
}

export const ERASED_MARK = 'evterased';

/** The attributes that identify, route and link an event. Any other attribute may hold personal data. */
const KEPT = new Set([
  'specversion',
  'id',
  'source',
  'type',
  'time',
  'stream',
  'target',
  'priority',
  'correlationid',
  'causationid',
]);

/** The mark is always an event's last member, so that delivery finds it without parsing the event. */
const ENDING = Buffer.from(`,"${ERASED_MARK}":true}`);

/** Returns the JSON that takes an erased event's place. */
export function erasedJson({ bytes, start, end }: EventBytes): string {
  const kept = (memberList(bytes.subarray(start, end)) ?? []).filter(([name]) => KEPT.has(name));
  return objectOf(kept).slice(0, -1) + ENDING.toString();
}

/** The mark alone is not enough, because an event that has it and still has data must be delivered and erasable. */
export function isErased(event: EventBytes): boolean {
  const { bytes, start, end } = event;
  for (let back = 1; back <= ENDING.length; back++)
    if (bytes[end - back] !== ENDING[ENDING.length - back]) return false;
  return erasedJson(event) === bytes.toString('utf8', start, end);
}
