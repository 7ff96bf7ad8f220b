import type { Enum, Field, MapField, Type } from 'protobufjs';
import { type Label, labelOf } from '../json-output.js';

export const [VARINT, FIXED64, SIZED, GROUP, GROUP_END, FIXED32] = [0, 1, 2, 3, 4, 5] as const;

const WIRE_TYPES = {
  int32: VARINT,
  uint32: VARINT,
  sint32: VARINT,
  int64: VARINT,
  uint64: VARINT,
  sint64: VARINT,
  bool: VARINT,
  enum: VARINT,
  fixed64: FIXED64,
  sfixed64: FIXED64,
  double: FIXED64,
  fixed32: FIXED32,
  sfixed32: FIXED32,
  float: FIXED32,
  string: SIZED,
  bytes: SIZED,
  message: SIZED,
};

export type Kind = keyof typeof WIRE_TYPES;
/** A field's kind is taken from this list, because a switch compares these strings faster than the parser's copies. */
const KINDS = Object.keys(WIRE_TYPES);

/** What decoding and encoding need to know of a field, worked out once. */
export interface FieldPlan {
  name: string;
  label: Label;
  id: number;
  /** The field's place in its message's `fields`. */
  index: number;
  kind: Kind;
  wireType: number;
  /** A map is a list of messages, each with a key and a value. */
  shape: 'single' | 'list' | 'map';
  isPacked: boolean;
  isRequired: boolean;
  /** Whether an absent value differs from the default value. */
  hasPresence: boolean;
  oneof: string | undefined;
  message: MessagePlan | undefined;
  enum: Enum | undefined;
}

export interface MessagePlan {
  name: string;
  /** The name within google.protobuf, for the types there. Some of them have a JSON form of their own. */
  wellKnown: string | undefined;
  fields: FieldPlan[];
  byId: (FieldPlan | undefined)[];
  /** Finds the message that an Any's type URL names, if the schema has it. */
  find(url: string): MessagePlan | undefined;
}

export const fullNameOf = (type: Type | Enum) => type.fullName.slice(1);

const plans = new WeakMap<Type, MessagePlan>();

export function planOf(type: Type): MessagePlan {
  let plan = plans.get(type);
  if (plan) return plan;
  const name = fullNameOf(type);
  const find = (url: string) => {
    const found = type.root.lookup(`.${url.slice(url.lastIndexOf('/') + 1)}`);
    return found && 'fieldsArray' in found && 'oneofsArray' in found ? planOf(found as Type) : undefined;
  };
  plan = { name, wellKnown: /^google\.protobuf\.(\w+)$/.exec(name)?.[1], fields: [], byId: [], find };
  // The plan is stored before its fields are added, because a message may contain itself.
  plans.set(type, plan);
  for (const field of type.fieldsArray) {
    if (type.options?.map_entry) addField(plan, plainField(field.name, field.id, field.type, field.resolvedType));
    else addField(plan, field.map ? mapField(plan, field) : ordinaryField(field));
  }
  return plan;
}

type FieldFacts = Omit<FieldPlan, 'index' | 'label'>;

function addField(plan: MessagePlan, facts: FieldFacts): void {
  const field = { index: plan.fields.length, label: labelOf(facts.name), ...facts };
  plan.fields.push(field);
  plan.byId[field.id] = field;
}

function plainField(name: string, id: number, type: string, resolved: Type | Enum | null = null): FieldFacts {
  const message = resolved && 'fieldsArray' in resolved ? planOf(resolved) : undefined;
  const kind = message ? 'message' : resolved ? 'enum' : (KINDS.find((known) => known === type) as Kind);
  return {
    name,
    id,
    kind,
    wireType: WIRE_TYPES[kind],
    shape: 'single',
    isPacked: false,
    isRequired: false,
    hasPresence: false,
    oneof: undefined,
    message,
    enum: kind === 'enum' ? (resolved as Enum) : undefined,
  };
}

function ordinaryField(field: Field): FieldFacts {
  // protobufjs names an extension by its full name, which canonical JSON writes in brackets.
  const name = field.declaringField ? `[${field.name.replace(/^\./, '')}]` : field.name;
  const plain = plainField(name, field.id, field.type, field.resolvedType);
  // A registry may give a map in the form that protoc expands it to.
  const isMap = field.repeated && field.resolvedType?.options?.map_entry === true;
  return {
    ...plain,
    wireType: plain.message && field.delimited ? GROUP : plain.wireType,
    shape: isMap ? 'map' : field.repeated ? 'list' : 'single',
    isPacked: field.repeated && field.packed && plain.wireType !== SIZED,
    isRequired: field.required,
    hasPresence: !field.repeated && Boolean(field.hasPresence || plain.message),
    oneof: field.partOf?.name,
  };
}

function mapField(parent: MessagePlan, field: Field): FieldFacts {
  const name = `${parent.name}.${field.name}`;
  const entry: MessagePlan = { name, wellKnown: undefined, fields: [], byId: [], find: parent.find };
  addField(entry, plainField('key', 1, (field as unknown as MapField).keyType));
  addField(entry, plainField('value', 2, field.type, field.resolvedType));
  return { ...plainField(field.name, field.id, 'message'), shape: 'map', message: entry };
}
