import type { Start } from '../broker/log.js';
import { parseTime, readTime } from '../time/instants.js';

/** Parses `beginning`, `end`, a time, or a position to start after. Positions are left for the broker to validate. */
export function parseStart(text: string): Start {
  if (/^(?:beginning|start|earliest|oldest|first)$/i.test(text)) return 'beginning';
  if (/^(?:end|current|latest|newest)$/i.test(text)) return 'end';
  // A bare number is always a position here, so seconds since 1970 need an @ before them.
  if (/^\d+(?:-\d+)?$/.test(text)) return { after: text };
  const time = /^\d{4}-\d\d-\d\d/.test(text) ? parseTime(text) : readTime(text);
  return time === undefined ? { after: text } : { time };
}
