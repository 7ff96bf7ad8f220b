import { OPEN_ARRAY, OPEN_OBJECT } from './characters.js';
import { childrenAt, skipValue, stringAt } from './navigate.js';

/** Returns the exact text of each member or element of a compact object or array, or undefined for other values. */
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

/** A member of an object: its name, and its value as exact JSON text. */
export type Member = readonly [name: string, json: string];

/** The members of a compact object in order, repeated names included. Any other value gives undefined. */
export function memberList(json: Buffer): Member[] | undefined {
  if (json[0] !== OPEN_OBJECT) return undefined;
  let nameStart = 1;
  return childrenAt(json, 0).map((start) => {
    const name = stringAt(json, nameStart);
    nameStart = skipValue(json, start) + 1;
    return [name, json.toString('utf8', start, nameStart - 1)];
  });
}

export function objectOf(members: Iterable<Member>): string {
  return `{${Array.from(members, ([name, json]) => `${JSON.stringify(name)}:${json}`).join(',')}}`;
}

/** The text of a JSON string, or the JSON itself for any other value. */
export function textOfJson(json: string): string {
  return json.startsWith('"') ? (JSON.parse(json) as string) : json;
}
