import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { EvtError } from '../../src/core/errors.js';
import { compilePatterns, suggestPattern } from '../../src/core/patterns/match.js';
import { normalizePatterns, parsePattern, patternOfType } from '../../src/core/patterns/pattern.js';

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
    ['A.x,A.y', ['A.x', 'A.y'], ['A.z', 'A.x,A.y']],
    [' $.A.x , $.B.* ', ['A.x', 'B.y'], ['A.y']],
    ['A.x|A.y', ['A.x', 'A.y'], ['A.z']],
    ['[A.x, A.y]', ['A.x', 'A.y'], ['A.z']],
    ['A.(x|y)', ['A.x', 'A.y'], ['A.z']],
    ['{A,B}.{x, y.{un,}paid},C.*', ['A.x', 'B.y.paid', 'B.y.unpaid', 'C.z'], ['A.y', 'x']],
    ['Order.#', ['Order', 'Order.item.added'], ['Orders.x']],
    ['#.failed', ['failed', 'a.b.failed'], ['a.failed.x']],
    ['#', ['a', 'a.b'], []],
    ['orders:{eu}', ['orders:{eu}'], ['orders:eu']],
    ['App\\Events\\Paid', ['App\\Events\\Paid'], []],
    ['Shop.Paid\\, Shop', ['Shop.Paid, Shop'], ['Shop.Paid', 'Shop']],
    ["$.Shop['Paid, Shop']", ['Shop.Paid, Shop'], ['Shop.Paid']],
    ['Key.\\#', ['Key.#'], ['Key.a']],
  ])('%s', (pattern, matched, unmatched) => {
    expect([...matched, ...unmatched].filter(compilePatterns(parsePattern(pattern)))).toEqual(matched);
  });

  it.each([
    ['Ord*', 'inside a segment'],
    ['Order..x', 'segment 2 is empty'],
    ['', 'empty'],
    ['a.>.b', 'only come last'],
    ['A.x,', 'alternatives is empty'],
    ['A.{x,y', '"{" is not closed'],
    ['A.x A.y', 'several patterns'],
    ['A.x OR A.y', 'several patterns'],
    ['A.x;A.y', 'several patterns'],
    ['^Order', 'regular expressions'],
    ['Order\\..*', 'regular expressions'],
    ['/Order/', 'regular expressions'],
    ['Order.%', '"%" is not a wildcard'],
    ['Order.v?', '"?" is not a wildcard'],
    ['Order/#', 'only dots'],
    ['Order.v[1-3]', 'set of characters'],
    ['!Order.paid', 'cannot exclude'],
    ["'Order.paid'", 'quotes'],
    ['Order.\u200bpaid', 'U+200B'],
    ['{a,b}'.repeat(40), 'limit of 1000 alternatives'],
  ])('refuses %j', (pattern, problem) => expect(() => parsePattern(pattern)).toThrow(problem));

  it('keeps the meaning of a stored pattern that would now be expanded or refused', () => {
    const stored = ['A.x,A.y', 'Order.#', 'Order.%'];
    expect([...stored, 'A.x', 'Order.paid'].filter(compilePatterns(stored))).toEqual(stored);
  });

  it('has a pattern for a type with any punctuation', () => {
    const segment = fc.string({ unit: fc.constantFrom(...'a,|{}()[]#%?^$!\'"/;: \\'), minLength: 1 });
    fc.assert(
      fc.property(segment, segment, (first, last) => {
        fc.pre(!first.endsWith('\\'));
        const type = `${first}.${last}`;
        const patterns = normalizePatterns([patternOfType(type)]);
        expect([type, 'a.b'].filter(compilePatterns(patterns))).toEqual([type]);
      }),
      { numRuns: 5000 },
    );
  });

  it.each([
    ['Order.craeted', 'Order.created'],
    [':order_created', 'Order.created'],
    ['Order.{created}', 'Order.created'],
    ['Odrer.*', 'Order.*'],
    ['Shop.Paid', 'Shop.Paid\\,\\ Shop\\,\\ v1'],
  ])('suggests for %s', (pattern, near) =>
    expect(suggestPattern(pattern, ['Order.created', 'Shop.Paid, Shop, v1'])).toBe(near),
  );

  it.each(['Fut.*', 'Fut.created', 'Mail.*', 'Order.paid'])('suggests no different word for %s', (pattern) =>
    expect(suggestPattern(pattern, ['Out.created', 'Fail.x', 'Order.void'])).toBeUndefined(),
  );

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
        fc.string({
          unit: fc.constantFrom('a', '.', '*', '$', '$.', '[', ']', "'", "['", "']", '>', '+', ...',|{}#\\ '),
        }),
        (text) => {
          let plain: string[];
          try {
            plain = normalizePatterns([text]);
          } catch (error) {
            return void expect(error).toBeInstanceOf(EvtError);
          }
          expect(normalizePatterns(plain)).toEqual(plain);
        },
      ),
      { numRuns: 20_000 },
    );
  });
});
