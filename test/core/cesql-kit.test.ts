import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { parseDocument } from 'yaml';
import { compileEvaluator } from '../../src/core/filters/filter.js';
import { CONFORMANCE_DIR } from '../support/files.js';

function readCases() {
  const folder = join(CONFORMANCE_DIR, 'cesql-tck');
  return readdirSync(folder)
    .filter((file) => file.endsWith('.yaml'))
    .flatMap((file) => {
      const text = readFileSync(join(folder, file), 'utf8');
      // Some expressions are bare YAML booleans or numbers, so they are read as the text that was written.
      const asText = parseDocument(text, { schema: 'failsafe' }).toJS().tests;
      return parseDocument(text)
        .toJS()
        .tests.map((each, index) => ({ ...each, file, expression: asText[index].expression }));
    });
}

describe.skipIf(!CONFORMANCE_DIR)('the CloudEvents SQL test kit', () => {
  const cases = CONFORMANCE_DIR ? readCases() : [];

  it('is all there', () => expect(cases).toHaveLength(275));

  it.each(cases)('$file: $name', ({ expression, event, eventOverrides, result, error }) => {
    if (error === 'parse') return expect(() => compileEvaluator(expression)).toThrow(/^Filter, column \d+: expected/);
    if (error === 'missingFunction') return expect(() => compileEvaluator(expression)).toThrow('there is no function');
    const attributes = { specversion: '1.0', id: 'id', source: '/s', type: 't', ...event, ...eventOverrides };
    const scope = { bytes: Buffer.from(JSON.stringify(attributes)), start: 0, problem: undefined };
    const value = compileEvaluator(expression)(scope);
    expect({ value, problem: scope.problem }).toEqual({
      value: typeof result === 'number' ? BigInt(result) : result,
      problem: error,
    });
  });
});
