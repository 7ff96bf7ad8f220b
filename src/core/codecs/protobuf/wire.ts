import { MAX_NESTING } from '../../limits.js';
import type { Cursor } from '../cursor.js';
import { FIXED32, FIXED64, GROUP, GROUP_END, SIZED, VARINT } from './plan.js';

/** Reads a field's tag, which is its number times eight plus its wire type. */
export function readTag(cursor: Cursor): number {
  const tag = cursor.varint();
  if (typeof tag === 'bigint' || tag < 8 || tag > 0xffffffff) throw new Error('it has an invalid field number');
  return tag;
}

/** Moves past a field's value, and returns the offset at which the value starts. */
export function skipValue(cursor: Cursor, tag: number, depth = 0): number {
  const start = cursor.at;
  switch (tag & 7) {
    case SIZED:
      return cursor.skip(cursor.varint());
    case VARINT:
      while (cursor.byte() >= 0x80);
      return start;
    case FIXED64:
      return cursor.skip(8);
    case FIXED32:
      return cursor.skip(4);
    case GROUP:
      if (depth > MAX_NESTING) throw new Error('its groups are nested too deeply');
      for (let inner = readTag(cursor); inner !== tag - GROUP + GROUP_END; inner = readTag(cursor))
        skipValue(cursor, inner, depth + 1);
      return start;
    default:
      throw new Error(`its field ${tag >>> 3} has an invalid wire type`);
  }
}

/** Returns the offset at which the value that was just skipped ends, which for a group is before its closing tag. */
export function valueEnd(cursor: Cursor, tag: number): number {
  return (tag & 7) === GROUP ? cursor.at - Math.ceil((32 - Math.clz32(tag)) / 7) : cursor.at;
}
