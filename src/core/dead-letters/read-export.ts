// Reads back what `letterRecord` wrote. The file may have been through jq or an editor, so every field is checked.
import type { ImportedLetter, Round } from '../broker/dead-letters.js';
import type { Failure } from '../broker/delivery.js';
import { invalid } from '../errors.js';
import { prepareEvent } from '../events/prepare.js';
import { type CompactJson, compactJson } from '../json/compact.js';
import { memberLocator, skipValue, textAt } from '../json/navigate.js';
import { readRecords } from '../json/records.js';
import { checkRecord } from '../messages/read-record.js';
import type { EventInput } from '../publishing/input.js';
import { checkSelection } from '../subscriptions/define.js';
import { checkName } from '../subscriptions/settings.js';
import { readInstant } from '../time/instants.js';

export interface ExportedLetter extends Omit<ImportedLetter, 'json'> {
  json: string | undefined;
  id: string | undefined;
  exportedFrom: string | undefined;
  patterns: string[];
  where: string | undefined;
}

type Fields = Record<string, unknown>;
type Read<Value> = (fields: Fields, name: string) => Value;

function wrong(name: string, what: string) {
  return invalid(`"${name}" must be ${what}`, 'Give what evt dlq export wrote.');
}

const text: Read<string> = (fields, name) => {
  if (typeof fields[name] === 'string') return fields[name];
  throw wrong(name, 'text');
};

const amount: Read<number> = (fields, name) => {
  if (Number.isSafeInteger(fields[name]) && (fields[name] as number) >= 0) return fields[name] as number;
  throw wrong(name, 'a whole number');
};

const time: Read<number> = (fields, name) => {
  const instant = readInstant(String(fields[name]), 'utc');
  if (instant !== undefined) return Number(instant / 1_000_000n);
  throw wrong(name, 'an ISO 8601 time');
};

function listOf<Item>(read: (item: unknown) => Item): Read<Item[]> {
  return (fields, name) => {
    if (Array.isArray(fields[name])) return fields[name].map(read);
    throw wrong(name, 'a list');
  };
}

function optional<Value>(read: Read<Value>, fields: Fields, name: string): Value | undefined {
  return fields[name] === undefined || fields[name] === null ? undefined : read(fields, name);
}

const failures = listOf((item): Failure => {
  const fields = Object(item) as Fields;
  return {
    at: time(fields, 'at'),
    error: text(fields, 'error'),
    stack: optional(text, fields, 'stack'),
    durationMs: optional(amount, fields, 'durationMs'),
  };
});

const rounds = listOf((item): Round => {
  const fields = Object(item) as Fields;
  return {
    subscription: text(fields, 'subscription'),
    failures: failures(fields, 'failures'),
    replayedAt: optional(time, fields, 'replayedAt'),
    resolvedAt: optional(time, fields, 'resolvedAt'),
    editedId: optional(text, fields, 'editedId'),
  };
});

const patterns = listOf((pattern) => text({ pattern }, 'pattern'));
const locateEvent = memberLocator('event');
const locateMessage = memberLocator('message');

function letterOf({ bytes }: CompactJson): ExportedLetter {
  const fields = Object(JSON.parse(bytes.toString())) as Fields;
  if (fields.event === undefined) {
    const hint = 'Give what evt dlq export wrote. Plain events go in with evt publish --file.';
    throw invalid('This is not a dead letter: it has no "event"', hint);
  }
  const at = locateEvent(bytes, 0);
  // The event is cut out as text, because parsing would change its numbers. The rules of its event type are not
  // applied, because breaking those rules may be why the event failed.
  const event = fields.event === null ? undefined : prepareEvent(compactJson(bytes.subarray(at, skipValue(bytes, at))));
  const message = optional(() => textAt(bytes, locateMessage(bytes, 0)), fields, 'message');
  if (message !== undefined) checkRecord(message);
  return {
    id: optional(text, fields, 'id'),
    exportedFrom: optional(text, fields, 'exportedFrom'),
    subscription: checkName(text(fields, 'subscription')),
    patterns: optional(patterns, fields, 'patterns') ?? [],
    where: optional(text, fields, 'where'),
    error: text(fields, 'error'),
    attempts: optional(amount, fields, 'attempts') ?? null,
    failedAt: time(fields, 'failedAt'),
    rounds: optional(rounds, fields, 'history') ?? [],
    json: event?.bytes.toString(),
    message,
  };
}

/** Yields the letters of an export in batches. The error for a bad record gives its line number. */
export function readExport(input: EventInput): AsyncGenerator<ExportedLetter[]> {
  let checked: string | undefined;
  const convert = (record: CompactJson) => {
    const letter = letterOf(record);
    if (letter.subscription !== checked) checkSelection(letter);
    checked = letter.subscription;
    return letter;
  };
  return readRecords({ ...input, convert });
}
