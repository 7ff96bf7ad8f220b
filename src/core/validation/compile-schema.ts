import type { Options, ValidateFunction } from 'ajv';
import type { FormatsPlugin } from 'ajv-formats';
import { invalid, messageOf } from '../errors.js';
import type { JsonSchema } from './event-types.js';

type AjvClass = typeof import('ajv').Ajv;

const OPTIONS: Options = {
  verbose: true,
  logger: false,
  // Or every object would seem to have a field named `constructor`.
  ownProperties: true,
  // Or 19.99 would be no multiple of 0.01.
  multipleOfPrecision: 6,
  strict: false,
  validateSchema: false,
  code: { optimize: false },
};

/** Admission is synchronous, and only an event that has a rule may pay for loading the validator. */
function dialectOf(schema: JsonSchema): AjvClass {
  const named = typeof schema === 'object' ? String(schema.$schema) : '';
  if (named.includes('draft-07')) return require('ajv');
  return named.includes('2019-09') ? require('ajv/dist/2019.js') : require('ajv/dist/2020.js');
}

function compile(schema: JsonSchema, options: Options): ValidateFunction {
  const meta = /"\$ref":"https?:\/\/json-schema\.org/.test(JSON.stringify(schema));
  // Each schema has its own instance, so that two with the same $id do not meet.
  const ajv = new (dialectOf(schema))({ ...OPTIONS, meta, ...options });
  const { fullFormats } = require('ajv-formats/dist/formats.js') as {
    fullFormats: Record<string, ReturnType<FormatsPlugin['get']>>;
  };
  for (const [name, format] of Object.entries(fullFormats)) ajv.addFormat(name, format);
  if (options.strictSchema) {
    // The validator resolves anchors, but leaves them out of the keywords that it knows.
    if (!ajv.RULES.keywords.$anchor) ajv.addKeyword('$anchor');
    for (const keyword of new Set(JSON.stringify(schema).match(/(?<=")x-[\w-]+(?=":)/g))) ajv.addKeyword(keyword);
  }
  return ajv.compile(schema);
}

/** For a schema that `checkSchema` has passed. Checking it again would take most of a quick publish's time. */
export function compileSchema(schema: JsonSchema, { allErrors = true } = {}): ValidateFunction {
  return compile(schema, { allErrors });
}

/** One for each draft, as compiling a draft's own schema is slow. */
const judges = new Map<AjvClass, InstanceType<AjvClass>>();

/** An unknown keyword or format is refused, as a misspelt one would check nothing. */
export function checkSchema(schema: JsonSchema): void {
  try {
    if (typeof schema === 'object' && schema.$async) throw new Error('unknown keyword: "$async"');
    const Dialect = dialectOf(schema);
    const judge = judges.get(Dialect) ?? new Dialect({ logger: false });
    judges.set(Dialect, judge);
    judge.validateSchema(schema, true);
    compile(schema, { strictSchema: true, allowMatchingProperties: true });
  } catch (error) {
    const problem = messageOf(error).replace(
      /^strict mode: |^schema is invalid: (?:data\/?)?|, data\/.*| ignored(?= in)/g,
      '',
    );
    throw invalid(
      `The JSON Schema is not valid: ${problem}`,
      'evt reads drafts 2020-12, 2019-09 and 07. A $ref stays inside its schema, and your own keywords start with x-.',
    );
  }
}
