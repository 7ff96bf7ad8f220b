import fc from 'fast-check';
import { expect, it } from 'vitest';
import { shortestFloat, stringJson } from '../../src/core/codecs/json-text.js';

it('shortens a 32-bit float without changing it', () => {
  const values = [0.1, 16777216, 1e-10, 3.4e38];
  expect(values.map((value) => shortestFloat(Math.fround(value)))).toEqual(values);
  fc.assert(
    fc.property(fc.float(), (value) => Object.is(Math.fround(shortestFloat(value)), value)),
    { numRuns: 5000 },
  );
});

it('writes text as JSON.stringify does', () => {
  const texts = fc.oneof(fc.string({ unit: 'binary' }), fc.string({ unit: 'binary-ascii' }));
  fc.assert(fc.property(texts, (text) => stringJson(text) === JSON.stringify(text)));
});
