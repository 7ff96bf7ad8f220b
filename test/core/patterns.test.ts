import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { EvtError } from '../../src/core/errors.js';
import { compilePatterns, suggestPattern } from '../../src/core/patterns/match.js';
import { normalizePattern } from '../../src/core/patterns/pattern.js';

describe('patterns', () => {
  it.each([
    ['Order.created', ['Order.created'], ['order.created', 'Order.created.x']],
    ["$.Order['*']", ['Order.created', 'Order.item.added'], ['Order', 'Orders.x']],
    ['Order.>', ['Order.item.added'], ['Order']],
    ['$.Order.+', ['Order.created'], ['Order.item.added']],
    ['*.created', ['User.created'], ['created', 'a.b.created']],
    ['**.failed', ['failed', 'a.b.failed'], ['a.failed.x']],
    ['$["EC2 State-change"].a:b/c++', ['EC2 State-change.a:b/c++'], ['EC2 State-change.a:b/c']],
    ['$.*', ['a', '注文.完了'], []],
  ])('%s', (pattern, matched, unmatched) => {
    expect([...matched, ...unmatched].filter(compilePatterns([pattern]))).toEqual(matched);
  });

  it.each([
    ['Ord*', 'inside a segment'],
    ['Order..x', 'segment 2 is empty'],
    ['', 'empty'],
    ['a.>.b', 'only come last'],
  ])('refuses %j', (pattern, problem) => expect(() => normalizePattern(pattern)).toThrow(problem));

  it('suggests another letter case or a missing wildcard', () => {
    const suggestions = ['order.*', 'Order', 'order', 'Order.*', 'Nope'].map((pattern) =>
      suggestPattern(pattern, ['Order.created']),
    );
    expect(suggestions).toEqual(['Order.*', 'Order.*', 'Order.*', undefined, undefined]);
  });

  it('agrees with a regular expression', () => {
    const segments = (...names: string[]) => fc.array(fc.constantFrom(...names), { minLength: 1, maxLength: 5 });
    fc.assert(
      fc.property(segments('a', 'b', '*', '**', '+'), segments('a', 'b', 'ab'), (pattern, type) => {
        const piece = (name, index) =>
          ({ '**': '(\\w+\\.)*', '+': '\\w+\\.', '*': index === pattern.length - 1 ? '(\\w+\\.)+' : '\\w+\\.' })[
            name
          ] ?? `${name}\\.`;
        expect(compilePatterns([pattern.join('.')])(type.join('.'))).toBe(
          new RegExp(`^${pattern.map(piece).join('')}$`).test(`${type.join('.')}.`),
        );
      }),
      { numRuns: 5000 },
    );
  });

  it('finishes on a pattern that would make a backtracking matcher hang', () => {
    expect(compilePatterns([`${'**.a.'.repeat(500)}b`])(`${'a.'.repeat(2000)}c`)).toBe(false);
  });

  it('gives any text a spelling that is stable, or its own error', () => {
    fc.assert(
      fc.property(
        fc.string({ unit: fc.constantFrom('a', '.', '*', '$', '$.', '[', ']', "'", "['", "']", '>', '+') }),
        (text) => {
          let plain: string;
          try {
            plain = normalizePattern(text);
          } catch (error) {
            return void expect(error).toBeInstanceOf(EvtError);
          }
          expect(normalizePattern(plain)).toBe(plain);
        },
      ),
      { numRuns: 20_000 },
    );
  });
});
