// Producers write events that CloudEvents does not allow. evt shows them in a form that it can take back.
import { prepareEvent } from '../events/prepare.js';
import { OPEN_OBJECT, QUOTE } from '../json/characters.js';
import { type CompactJson, compactJson } from '../json/compact.js';
import { type Member, memberList, objectOf, textOfJson } from '../json/members.js';
import { isEventTime } from '../time/instants.js';

const REQUIRED = ['"specversion":', '"id":', '"source":', '"type":'];
const ALL_REQUIRED = 2 ** REQUIRED.length - 1;

function hasAt(bytes: Buffer, at: number, text: string): boolean {
  let same = 0;
  while (same < text.length && bytes[at + same] === text.charCodeAt(same)) same++;
  return same === text.length;
}

function repeatsEarlierName({ bytes, scan: { members }, offset }: CompactJson, member: number): boolean {
  const start = (members[member] as number) - offset;
  const length = (members[member + 1] as number) - offset - start;
  for (let earlier = 0; earlier < member; earlier += 3) {
    const other = (members[earlier] as number) - offset;
    let same = 1;
    while (same < length && bytes[other + same] === bytes[start + same]) same++;
    if (same === length) return true;
  }
  return false;
}

/**
 * Tells in one pass over the bytes whether JSON is a CloudEvent. An `ordinary` event has only text attributes and is
 * certainly valid. An `unusual` one needs the full check of `validEvent`.
 */
export function kindOfJson(json: CompactJson): 'ordinary' | 'unusual' | 'no-event' {
  const { bytes, scan, offset } = json;
  const { members } = scan;
  if (bytes[0] !== OPEN_OBJECT || members.length < 3 * REQUIRED.length) return 'no-event';
  let found = 0;
  for (let member = 0; member < members.length; member += 3) {
    const name = (members[member] as number) - offset;
    if (bytes[(members[member + 1] as number) - offset] !== QUOTE) continue;
    for (let index = 0; index < REQUIRED.length; index++)
      if (hasAt(bytes, name, REQUIRED[index] as string)) found |= 1 << index;
  }
  if (found !== ALL_REQUIRED) return 'no-event';
  for (let member = 0; member < members.length; member += 3) {
    const name = (members[member] as number) - offset;
    const start = (members[member + 1] as number) - offset;
    const end = (members[member + 2] as number) - offset;
    if (repeatsEarlierName(json, member)) return 'unusual';
    if (hasAt(bytes, name, '"data":')) continue;
    if (bytes[start] !== QUOTE || end - start === 2 || hasAt(bytes, name, '"data_')) return 'unusual';
    if (hasAt(bytes, name, '"specversion":') && !hasAt(bytes, start, '"1.0"')) return 'unusual';
    if (hasAt(bytes, name, '"time":') && !isEventTime(bytes.toString('latin1', start + 1, end - 1))) return 'unusual';
  }
  return 'ordinary';
}

function isValid(json: CompactJson): boolean {
  try {
    // An event that lacks a required attribute comes back as a completed copy.
    return prepareEvent(json).bytes === json.bytes;
  } catch {
    return false;
  }
}

/**
 * Gives the event unchanged if it is valid. Otherwise each attribute that is not allowed is shown as text: under its
 * own name if that helps, and else with `meta` before its name. `required` replaces a required one that was moved.
 */
export function validEvent(json: CompactJson, required: { id: string; source: string; type: string }): Buffer {
  if (isValid(json)) return json.bytes;
  const standIns = Object.entries({
    specversion: '1.0',
    id: required.id,
    source: required.source,
    type: required.type,
  });
  const minimal = new Map(standIns.map(([name, value]) => [name, JSON.stringify(value)]));
  const isAllowed = ([name, value]: Member) => isValid(compactJson(objectOf(new Map(minimal).set(name, value))));
  const members = memberList(json.bytes) ?? [];
  const hasData = members.some(([name]) => name === 'data');
  const shown = new Map<string, string>();
  for (const [name, value] of members) {
    const text = JSON.stringify(textOfJson(value));
    const isFree = !shown.has(name) && !(name === 'data_base64' && hasData);
    if (isFree && (name === 'data' || isAllowed([name, value]))) shown.set(name, value);
    else if (isFree && isAllowed([name, text])) shown.set(name, text);
    else {
      let other = `meta${name.replaceAll('_', '')}`;
      while (shown.has(other) || members.some(([taken]) => taken === other)) other = `meta${other}`;
      shown.set(other, text);
    }
  }
  return Buffer.from(objectOf([...[...minimal].filter(([name]) => !shown.has(name)), ...shown]));
}
