import { Ajv, type SchemaObject } from 'ajv';
import { invalid } from '../../core/errors.js';
import { jsonOrUndefined } from '../../core/json/compact.js';

export type Field = SchemaObject | { optional: SchemaObject };

export const optional = (schema: SchemaObject): Field => ({ optional: schema });
export const text = { type: 'string' };
export const flag = { type: 'boolean' };
export const number = { type: 'number' };
export const whole = (minimum = 0, maximum = Number.MAX_SAFE_INTEGER) => ({ type: 'integer', minimum, maximum });
export const list = (items: SchemaObject) => ({ type: 'array', items });
export const oneOf = (...values: string[]) => ({ enum: values });
export const either = (...anyOf: SchemaObject[]) => ({ anyOf });
export const orNull = (schema: SchemaObject) => ({ ...schema, nullable: true });

/** Builds an object schema. Adding a member to `Shape` fails to compile until `fields` describes it. */
export function object<Shape>(fields: Record<keyof Shape, Field>): SchemaObject {
  const entries = Object.entries<Field>(fields);
  return {
    type: 'object',
    properties: Object.fromEntries(entries.map(([name, field]) => [name, field.optional ?? field])),
    required: entries.filter(([, field]) => !field.optional).map(([name]) => name),
    additionalProperties: false,
  };
}

const ajv = new Ajv({ meta: false, validateSchema: false, discriminator: true });

/** Throws unless the value fits the schema, which Ajv compiles on first use. The error message starts with `what`. */
export function check(field: Field, value: unknown, what: string): void {
  if (field.optional && value === undefined) return;
  const validate = ajv.compile(field.optional ?? field);
  if (validate(value)) return;
  const { instancePath = '', message, params } = validate.errors?.at(-1) ?? {};
  const extra = params?.additionalProperty === undefined ? '' : `, such as "${params.additionalProperty}"`;
  throw invalid(`${what}${instancePath && `, at ${instancePath},`} ${message?.toLowerCase()}${extra}`.slice(0, 500));
}

export function parseChecked<Shape>(schema: SchemaObject, json: string, what: string): Shape {
  const value: unknown = JSON.parse(jsonOrUndefined(json) ?? 'null');
  check(schema, value, what);
  return value as Shape;
}
