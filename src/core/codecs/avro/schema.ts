import type { ForSchemaOptions, Type } from 'avsc';
import { invalid, messageOf } from '../../errors.js';
import { parseJson, stringifyJson } from '../../json/values.js';
import { type Label, labelOf } from '../json-output.js';
import { type TimeType, timeTypeOf } from './time-types.js';

export interface AvroField {
  name: string;
  label: Label;
  type: AvroType;
  /** The default value in Avro's own JSON form, if the field has one. */
  defaultJson: string | undefined;
}

export type AvroType =
  | { kind: 'null' | 'boolean' | 'float' | 'double' | 'string' }
  | { kind: 'int' | 'long'; time: TimeType | undefined }
  /** `size` is set for a fixed, and `decimal` for that logical type. */
  | { kind: 'bytes'; size: number | undefined; decimal: { precision: number; scale: number } | undefined }
  | { kind: 'enum'; name: string; symbols: string[] }
  | { kind: 'array' | 'map'; items: AvroType }
  | { kind: 'union'; branches: AvroType[] }
  | { kind: 'record'; name: string; fields: AvroField[] };

export interface AvroSchema {
  type: AvroType;
  /** Returns the schema's Parsing Canonical Form. */
  canonicalText(): string;
}

/** The parts of a type's definition that avsc does not keep. */
interface Definition {
  type: unknown;
  logicalType?: string;
  precision?: number;
  scale?: number;
  fields?: { name: string; type: unknown; default?: unknown }[];
}

/** The parts of avsc's types that are read here. */
type Parsed = Type & {
  name: string;
  size?: number;
  symbols: string[];
  itemsType: Parsed;
  valuesType: Parsed;
  types: Parsed[];
  fields: { name: string; type: Parsed }[];
};

/** `references` are the schemas that define the named types which `text` uses. `name` is for error messages. */
export type AvroParser = (name: string, text: string, references?: string[]) => AvroSchema;

export async function loadAvroParser(): Promise<AvroParser> {
  const library = (await import('avsc')).default;
  return (name, text, references = []) => {
    const definitions = new Map<Type, Definition>();
    const copies = new Set<unknown>();
    // avsc refuses defaults that other implementations take, such as large longs, so it is not shown any default.
    const typeHook = (schema: unknown, options: ForSchemaOptions) => {
      if (typeof schema !== 'object' || Array.isArray(schema) || copies.has(schema)) return undefined;
      const definition = schema as Definition;
      const copy = { ...definition, fields: definition.fields?.map(({ name, type }) => ({ name, type })) };
      copies.add(copy);
      const type = library.Type.forSchema(copy as never, options);
      definitions.set(type, definition);
      return type;
    };
    const registry = {};
    const parse = (json: string) =>
      library.Type.forSchema(parseJson(json) as never, { registry, typeHook, wrapUnions: true });
    try {
      for (const reference of references) parse(reference);
      const parsed = parse(text);
      return {
        type: convert(parsed as Parsed, definitions, new Map()),
        canonicalText: () => JSON.stringify(parsed.schema()),
      };
    } catch (error) {
      throw invalid(`${name} is not a valid Avro schema: ${messageOf(error)}`);
    }
  };
}

function convert(parsed: Parsed, definitions: Map<Type, Definition>, records: Map<Type, AvroType>): AvroType {
  const inner = (type: Parsed) => records.get(type) ?? convert(type, definitions, records);
  const { logicalType, precision = 0, scale = 0, fields } = definitions.get(parsed) ?? {};
  const { typeName: kind, name } = parsed;
  switch (kind) {
    case 'int':
    case 'long':
      return { kind, time: timeTypeOf(kind, logicalType) };
    case 'bytes':
    case 'fixed': {
      // The specification says to ignore a logical type that is not valid.
      const isValid =
        Number.isInteger(precision) && Number.isInteger(scale) && precision > 0 && scale >= 0 && scale <= precision;
      return {
        kind: 'bytes',
        size: parsed.size,
        decimal: logicalType === 'decimal' && isValid ? { precision, scale } : undefined,
      };
    }
    case 'enum':
      return { kind, name, symbols: [...parsed.symbols] };
    case 'array':
      return { kind, items: inner(parsed.itemsType) };
    case 'map':
      return { kind, items: inner(parsed.valuesType) };
    case 'union:wrapped':
      return { kind: 'union', branches: parsed.types.map(inner) };
    case 'record':
    case 'error': {
      const record: AvroType = { kind: 'record', name, fields: [] };
      // The record is stored before its fields are converted, because it may contain itself.
      records.set(parsed, record);
      record.fields = parsed.fields.map((field, index) => ({
        name: field.name,
        label: labelOf(field.name),
        type: inner(field.type),
        defaultJson: stringifyJson(fields?.[index]?.default),
      }));
      return record;
    }
    default:
      return { kind: kind as 'null' | 'boolean' | 'float' | 'double' | 'string' };
  }
}
