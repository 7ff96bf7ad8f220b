import type { Start } from '../broker/log.js';
import { parseTime, readTime } from '../time/instants.js';

/** Parses `beginning`, `end`, a time, or a position to start after. Positions are left for the broker to validate. */
export function parseStart(text: string): Start {
  if (text === 'beginning' || text === 'end') return text;
  const isTime = /^\d{4}-\d\d-\d\d/.test(text) || (text !== '0' && readTime(text) !== undefined);
  return isTime ? { time: parseTime(text) } : { after: text };
}
