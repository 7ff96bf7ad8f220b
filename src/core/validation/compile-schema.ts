import type { Options, ValidateFunction } from 'ajv';
import type { FormatsPlugin } from 'ajv-formats';
import { invalid, messageOf } from '../errors.js';
import type { JsonSchema } from './event-types.js';

type AjvClass = typeof import('ajv').Ajv;

const OPTIONS: Options = {
  verbose: true,
  logger: false,
  // Without this option, every object would seem to have a field named `constructor`.
  ownProperties: true,
  // Without this option, 19.99 would not be a multiple of 0.01.
  multipleOfPrecision: 6,
  strict: false,
  validateSchema: false,
  code: { optimize: false },
};

/** Loads the Ajv class for the schema's draft. `require` keeps validation synchronous while Ajv loads lazily. */
function dialectOf(schema: JsonSchema): AjvClass {
  const named = typeof schema === 'object' ? String(schema.$schema) : '';
  if (named.includes('draft-07')) return require('ajv');
  return named.includes('2019-09') ? require('ajv/dist/2019.js') : require('ajv/dist/2020.js');
}

function compile(schema: JsonSchema, options: Options): ValidateFunction {
  const meta = /"\$ref":"https?:\/\/json-schema\.org/.test(JSON.stringify(schema));
  // Each schema has its own Ajv instance, so that two schemas with the same $id do not conflict.
  const ajv = new (dialectOf(schema))({ ...OPTIONS, meta, ...options });
  const { fullFormats } = require('ajv-formats/dist/formats.js') as {
    fullFormats: Record<string, ReturnType<FormatsPlugin['get']>>;
  };
  for (const [name, format] of Object.entries(fullFormats)) ajv.addFormat(name, format);
  if (options.strictSchema) {
    // Ajv resolves anchors, but leaves `$anchor` out of its known keywords.
    if (!ajv.RULES.keywords.$anchor) ajv.addKeyword('$anchor');
    for (const keyword of new Set(JSON.stringify(schema).match(/(?<=")x-[\w-]+(?=":)/g))) ajv.addKeyword(keyword);
  }
  return ajv.compile(schema);
}

/** Compiles a schema without validating it, which is slow. The schema must already have passed `checkSchema`. */
export function compileSchema(schema: JsonSchema, { allErrors = true } = {}): ValidateFunction {
  return compile(schema, { allErrors });
}

/** One Ajv instance is cached for each draft, as compiling a draft's meta-schema is slow. */
const metaValidators = new Map<AjvClass, InstanceType<AjvClass>>();

/** Refuses unknown keywords and formats, as a misspelt keyword or format would check nothing. */
export function checkSchema(schema: JsonSchema): void {
  try {
    if (typeof schema === 'object' && schema.$async) throw new Error('unknown keyword: "$async"');
    const Dialect = dialectOf(schema);
    const metaValidator = metaValidators.get(Dialect) ?? new Dialect({ logger: false });
    metaValidators.set(Dialect, metaValidator);
    metaValidator.validateSchema(schema, true);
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
