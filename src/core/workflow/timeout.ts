import { parseDuration } from '../time/durations.js';
import type { Block } from './block.js';

const UNIT_MS = { days: 86_400_000, hours: 3_600_000, minutes: 60_000, seconds: 1000, milliseconds: 1 };
const ISO_DURATION = /^P(?=.)(?:([\d.]+)W)?(?:([\d.]+)D)?(?:T(?=.)(?:([\d.]+)H)?(?:([\d.]+)M)?(?:([\d.]+)S)?)?$/;
const ISO_UNIT_MS = [7 * UNIT_MS.days, UNIT_MS.days, UNIT_MS.hours, UNIT_MS.minutes, UNIT_MS.seconds];

/** Parses a timeout's `after`, in units or as ISO 8601. A named timeout is looked up in `use.timeouts`. */
export function timeoutMsOf(timeout: Block, document?: Block): number {
  const named = timeout.text === undefined ? undefined : document?.get('use')?.get('timeouts')?.get(timeout.text);
  const after = (named ?? timeout).allow('after').require('after').filled();
  const amounts = after.isObject
    ? after
        .allow(...Object.keys(UNIT_MS))
        .parts()
        .map(
          ({ name, value }) => (typeof value === 'number' ? value : Number.NaN) * UNIT_MS[name as keyof typeof UNIT_MS],
        )
    : (ISO_DURATION.exec(after.text ?? '')?.slice(1) ?? []).map(
        (amount = '0', index) => Number(amount) * (ISO_UNIT_MS[index] as number),
      );
  if (amounts.length === 0 || !amounts.every((amount) => amount >= 0))
    throw after.refuse('"after" is not a duration', 'Write it like { minutes: 5 } or PT5M.');
  return parseDuration(amounts.reduce((sum, amount) => sum + amount));
}
