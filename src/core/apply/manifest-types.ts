import { EvtError, quoted } from '../errors.js';
import { parsePattern } from '../patterns/pattern.js';
import { parseSwitch } from '../subscriptions/settings.js';
import { checkSchema, type JsonSchema } from '../validation/compile-schema.js';
import { type EventType, type EventTypes, isOwnType, type Messages } from '../validation/event-types.js';
import { checkRules } from '../validation/short-rules.js';
import { readYaml } from '../yaml.js';
import type { Section } from './section.js';

export type ReadRelativeFile = (path: string) => Promise<Buffer>;

export const TYPE_KEYS = ['description', 'public', 'schema', 'rules', 'messages'] as const;
const PLACEHOLDERS = ['field', 'value', 'min', 'max', 'rule'];

export async function typesOf(types: Section, readRelative: ReadRelativeFile): Promise<EventTypes> {
  const found = new Map<string, EventType>();
  for (const section of types.members()) {
    const patterns = section.check(() => parsePattern(section.key));
    const type = await typeOf(section, readRelative);
    for (const pattern of patterns) {
      if (isOwnType(pattern)) throw section.refusal(`Types that start with "evt." are evt's own`);
      if (found.has(pattern)) throw section.refusal(`${quoted(pattern)} is given twice`);
      found.set(pattern, type);
    }
  }
  return Object.fromEntries(found);
}

async function typeOf(section: Section, readRelative: ReadRelativeFile): Promise<EventType> {
  const keys = section.keyed(TYPE_KEYS);
  const rules = keys.rules && Object.fromEntries(keys.rules.members().map((field) => [field.key, rulesOf(field)]));
  keys.rules?.check(() => checkRules(rules ?? {}));
  return {
    description: keys.description?.text(),
    public: keys.public?.check(() => parseSwitch(keys.public?.value)),
    schema: keys.schema && (await schemaOf(keys.schema, readRelative)),
    rules,
    // Without a schema, each custom message must name a rule that the type declares under `rules`.
    messages: keys.messages && messagesOf(keys.messages, keys.schema ? undefined : (rules ?? {})),
  };
}

function rulesOf(field: Section): string[] {
  const rules = field.items().flatMap((item) => {
    const written = item
      .text()
      .split(',')
      .map((rule) => rule.trim().replace(/\s+/g, ' '));
    item.check(() => checkRules({ [field.key]: written }));
    return written;
  });
  field.check(() => checkRules({ [field.key]: rules }));
  return rules;
}

async function schemaOf(section: Section, readRelative: ReadRelativeFile): Promise<JsonSchema> {
  let { value } = section;
  if (typeof value === 'string') {
    const path = value;
    try {
      ({ value } = await readYaml(await readRelative(path), path));
    } catch (error) {
      throw error instanceof EvtError ? error.at(section.place) : error;
    }
  }
  if (typeof value !== 'boolean' && (typeof value !== 'object' || value === null || Array.isArray(value)))
    throw section.refusal('schema must be a JSON Schema, or the path of a file that holds one');
  // Bigints become numbers, because the schema validator compares all numbers as doubles.
  const text = JSON.stringify(value, (_, member: unknown) => (typeof member === 'bigint' ? Number(member) : member));
  const schema = JSON.parse(text) as JsonSchema;
  try {
    checkSchema(schema);
  } catch (error) {
    const { message } = error as EvtError;
    const keyword = /unknown keyword: "(.*)"/.exec(message)?.[1];
    throw (error as EvtError).at(((keyword === undefined ? undefined : keyNamed(section, keyword)) ?? section).place);
  }
  return schema;
}

function keyNamed(section: Section, key: string): Section | undefined {
  for (const child of section.isMap ? section.members() : Array.isArray(section.value) ? section.items() : []) {
    const found = child.key === key ? child : keyNamed(child, key);
    if (found) return found;
  }
  return undefined;
}

function messagesOf(section: Section, rules: Record<string, string[]> | undefined): Messages {
  const rulesFor = (field: string) =>
    rules && (field === '*' ? ['required', ...Object.values(rules).flat()] : (rules[field] ?? []));
  const fields = rules && [...Object.keys(rules), '*'];
  // A key such as `email.required` names a field and one of its rules.
  const known = fields?.flatMap((field) => [field, ...(rulesFor(field) ?? []).map((rule) => `${field}.${rule}`)]);
  const entries = section.members(known, 'field or rule').map((field) => {
    if (!field.isMap) return [field.key, messageOf(field)];
    if (field.members().some(({ key, value }) => value === null && PLACEHOLDERS.includes(key)))
      throw field.refusal('YAML reads a message that starts with { as a mapping', 'Put the message in quotes.');
    const each = field.members(rulesFor(field.key), 'rule').map((rule) => [rule.key, messageOf(rule)]);
    return [field.key, Object.fromEntries(each)];
  });
  return Object.fromEntries(entries);
}

function messageOf(section: Section): string {
  const text = section.text();
  const unknown = text.match(/\{\w+\}/g)?.find((written) => !PLACEHOLDERS.includes(written.slice(1, -1)));
  if (unknown === undefined) return text;
  const known = PLACEHOLDERS.map((name) => `{${name}}`).join(', ');
  throw section.refusal(`A message cannot hold ${quoted(unknown)}`, `It can hold ${known}.`);
}
