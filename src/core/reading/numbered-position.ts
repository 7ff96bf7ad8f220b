import { invalid, quoted } from '../errors.js';
import { readEpoch } from '../time/instants.js';

/** Parses a position on a broker that numbers its events. `log` is the broker's own word for its event log. */
export function numberedPosition(position: string, head: number, { log, hint }: { log: string; hint: string }): number {
  if (!/^\d{1,15}$/.test(position)) throw invalid(`${quoted(position)} is not a position or a time`, hint);
  if (Number(position) > head) {
    const asTime = readEpoch(position) === undefined ? undefined : `For a time since 1970, write @${position}.`;
    throw invalid(`Position ${position} is past the end of the ${log}, which is ${head}`, asTime);
  }
  return Number(position);
}
