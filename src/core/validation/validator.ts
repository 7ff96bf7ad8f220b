import type { ErrorObject, ValidateFunction } from 'ajv';
import type { PreparedEvent } from '../events/prepare.js';
import { StoredEvent } from '../events/stored-event.js';
import { ABSENT, eventLocator, textAt } from '../json/navigate.js';
import { compilePatterns } from '../patterns/match.js';
import { compileSchema } from './compile-schema.js';
import { type EventType, type EventTypes, isOwnType } from './event-types.js';
import { type Finding, findingOf } from './failed-rules.js';
import { refusalOf } from './refusal.js';
import { schemaOfRules } from './short-rules.js';

/** Throws if the event breaks a rule of its type. */
export type Validator = (event: PreparedEvent) => void;

interface Check {
  validate: ValidateFunction;
  messages: EventType['messages'];
  /** What stands in for missing data. Short rules get an object, so that each required field is named. */
  absent: unknown;
}

const MOST_LISTED = 100;
const REMEMBERED_TYPES = 10_000;
const NOT_JSON = 'data must be JSON, not binary';

function checksOf({ schema, rules, messages }: EventType): Check[] {
  const checks: Check[] = [];
  if (rules) checks.push({ validate: compileSchema(schemaOfRules(rules)), messages, absent: {} });
  if (schema !== undefined) checks.push({ validate: compileSchema(schema), messages, absent: null });
  return checks;
}

/** Compiles a type's rules when the first event that they apply to comes. */
function createValidator(types: EventTypes): Validator {
  const declared = Object.entries(types).map(([pattern, type]) => ({
    matches: compilePatterns([pattern]),
    type,
    checks: undefined as Check[] | undefined,
  }));
  const byType = new Map<string, Check[]>();
  const checksFor = (name: string) => {
    const matching = isOwnType(name) ? [] : declared.filter(({ matches }) => matches(name));
    for (const entry of matching) entry.checks ??= checksOf(entry.type);
    const checks = matching.flatMap((entry) => entry.checks as Check[]);
    if (byType.size >= REMEMBERED_TYPES) byType.clear();
    if (name.length <= 256) byType.set(name, checks);
    return checks;
  };
  return (event) => {
    const checks = byType.get(event.type) ?? checksFor(event.type);
    if (checks.length > 0) runChecks(event, checks);
  };
}

const locateData = eventLocator(['data']);

function runChecks(event: PreparedEvent, checks: Check[]): void {
  const { bytes } = event;
  const at = locateData(bytes, 0);
  if (at === ABSENT && new StoredEvent(bytes).text('data_base64') !== undefined)
    throw refusalOf(event, [{ field: 'data', rule: 'json', message: NOT_JSON, discreet: NOT_JSON }], 0);
  const parsed: unknown = at === ABSENT ? null : JSON.parse(textAt(bytes, at));
  let findings: Map<string, Finding> | undefined;
  let unlisted = 0;
  for (const { validate, messages, absent } of checks) {
    const data = parsed ?? absent;
    if (validate(data)) continue;
    findings ??= new Map();
    // An `if` error only repeats that its branch has failed.
    for (const error of (validate.errors as ErrorObject[]).filter(({ keyword }) => keyword !== 'if')) {
      if (findings.size === MOST_LISTED) unlisted++;
      else {
        const finding = findingOf(error, bytes, data, messages);
        findings.set(`${finding.field}\n${finding.rule}\n${finding.message}`, finding);
      }
    }
    validate.errors = null;
  }
  if (findings) throw refusalOf(event, [...findings.values()], unlisted);
}

const validators = new WeakMap<EventTypes, Validator>();

export function validatorOf(types: EventTypes): Validator {
  if (!validators.has(types)) validators.set(types, createValidator(types));
  return validators.get(types) as Validator;
}
