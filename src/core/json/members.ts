import { OPEN_ARRAY, OPEN_OBJECT } from './characters.js';
import { childrenAt, skipValue, stringAt } from './navigate.js';

/** The members of a compact object, or the elements of a compact array, each as its exact text. Otherwise undefined. */
export function membersOf(json: Buffer): Map<string | number, Buffer> | undefined {
  if (json[0] !== OPEN_OBJECT && json[0] !== OPEN_ARRAY) return undefined;
  const members = new Map<string | number, Buffer>();
  let nameStart = 1;
  for (const [index, start] of childrenAt(json, 0).entries()) {
    const end = skipValue(json, start);
    members.set(json[0] === OPEN_ARRAY ? index : stringAt(json, nameStart), json.subarray(start, end));
    nameStart = end + 1;
  }
  return members;
}
