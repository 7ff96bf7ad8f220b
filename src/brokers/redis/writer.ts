import type { Writer } from '../../core/broker/log.js';
import { EvtError, invalid, isKind, quoted } from '../../core/errors.js';
import { assertPlainEvents } from '../foreign/plain-events.js';
import type { Connection } from './connection.js';
import { positionOf } from './positions.js';

const REMEMBERED_TYPES = 10_000;
/** For a type with at most this many dots, every mix of `.` and `:` is tried as the stream key. */
const MAX_MIXED = 6;

/** Returns the stream keys that map to a type, with the all-colon key first. */
function spellingsOf(type: string): string[] {
  const [first = '', ...rest] = type.split('.');
  if (rest.length > MAX_MIXED) return [type.replaceAll('.', ':'), type];
  return rest.reduce((keys, name) => keys.flatMap((key) => [`${key}:${name}`, `${key}.${name}`]), [first]);
}

/** Writes each event as one field of an entry, in the stream whose key maps to the event's type. */
export function redisWriter(redis: Connection): Writer {
  const { stream, field } = redis.address;
  const keys = new Map<string, string>();
  async function keyOf(type: string): Promise<string> {
    const spellings = spellingsOf(type);
    const kinds = await redis.pipeline(spellings.map((key) => ['type', key]));
    const streams = spellings.filter((_, index) => kinds[index] === 'stream');
    if (streams.length > 1)
      throw invalid(
        `The type ${quoted(type)} fits several streams: ${streams.join(', ')}`,
        'Name one in the URL: ?stream=KEY',
      );
    return streams[0] ?? (spellings[0] as string);
  }
  return {
    async append(events, expected) {
      assertPlainEvents(events, expected, { name: 'Redis Streams', hasTargets: false });
      if (keys.size > REMEMBERED_TYPES) keys.clear();
      const targets: string[] = [];
      for (const { type } of events) {
        const key = stream ?? keys.get(type) ?? (await keyOf(type));
        keys.set(type, key);
        targets.push(key);
      }
      const ids = await redis.pipeline(
        events.map(({ bytes }, index) => ['xadd', targets[index] as string, '*', field, bytes]),
      );
      const failed = ids.findIndex((id) => id instanceof EvtError);
      if (failed === -1)
        return ids.map((id, index) => ({
          position: positionOf(id as string, targets[index] as string),
          duplicate: false,
        }));
      const { kind, message, hint } = ids[failed] as EvtError;
      const stored = ids.filter((id) => typeof id === 'string').length;
      const unconfirmed = ids.filter((id) => isKind(id, 'unreachable')).length;
      throw new EvtError(kind, `Cannot add to ${quoted(targets[failed] as string)}: ${message}`, {
        hint,
        facts: { batch: { published: stored, unconfirmed } },
      });
    },
  };
}
