import fc from 'fast-check';
import { expect, it } from 'vitest';
import { shortestFloat, writeJson } from '../../src/core/codecs/json-output.js';

const finite = { noNaN: true, noDefaultInfinity: true };

it('writes numbers with the digits that JavaScript gives them', () => {
  const amounts = fc.tuple(fc.integer({ min: -1e14, max: 1e14 }), fc.nat(15)).map(([n, places]) => n / 10 ** places);
  const check = (double: number, integer: number) => {
    expect(String(writeJson((output) => output.double(double)))).toBe(Object.is(double, -0) ? '-0.0' : String(double));
    expect(String(writeJson((output) => output.integer(integer)))).toBe(String(integer));
  };
  fc.assert(fc.property(fc.oneof(fc.double(finite), amounts), fc.maxSafeInteger(), check), { numRuns: 5000 });
});

it('shortens a 32-bit float without changing it', () => {
  expect([0.1, 16777216, 1e-10, 3.4e38].map((value) => shortestFloat(Math.fround(value)))).toEqual([
    0.1, 16777216, 1e-10, 3.4e38,
  ]);
  fc.assert(
    fc.property(fc.float(), (value) => Object.is(Math.fround(shortestFloat(value)), value)),
    { numRuns: 5000 },
  );
});

it('writes text as JSON.stringify does', () => {
  const check = (text: string) => {
    const bytes = Buffer.from(`x${text}y`);
    expect(String(writeJson((output) => output.utf8(bytes, 1, bytes.length - 1)))).toBe(JSON.stringify(text));
  };
  fc.assert(
    fc.property(
      fc.oneof(
        fc.string({ unit: 'binary', maxLength: 200, size: 'max' }),
        fc.string({ unit: 'binary-ascii', maxLength: 400, size: 'max' }),
      ),
      check,
    ),
  );
});
