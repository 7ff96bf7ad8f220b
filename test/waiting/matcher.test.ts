import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { StoredEvent } from '../../src/core/events/stored-event.js';
import { correlated, correlatorOf, expectedOfPattern } from '../../src/core/waiting/condition.js';
import { Matcher } from '../../src/core/waiting/matcher.js';

const stored = (fields: object) => StoredEvent.of(JSON.stringify(fields));

/** Offers events, each written `type` or `type/subject`, and returns the first set that meets the condition. */
function offerAll(matcher: Matcher<string>, events: string[]) {
  for (const text of events) {
    const [type, subject] = text.split('/');
    const met = matcher.offer(stored({ type, subject }), () => text);
    if (met) return met;
  }
  return undefined;
}

const matcherOf = (mode, patterns: string[], paths = [], mostBytes = undefined) =>
  new Matcher<string>(correlated({ mode, expected: patterns.map(expectedOfPattern) }, paths), mostBytes);

describe('matching', () => {
  it('does not spend an event on a wide pattern when a narrow one needs it', () => {
    const met = offerAll(matcherOf('all', ['Order.*', 'Order.paid']), ['Order.paid', 'Order.created']);
    expect(met).toEqual(['Order.created', 'Order.paid']);
  });

  it('needs an event for each pattern, even for the same one twice', () => {
    expect(offerAll(matcherOf('all', ['a', 'a']), ['a/1'])).toBeUndefined();
    expect(offerAll(matcherOf('all', ['a', 'a']), ['a/1', 'a/2'])).toEqual(['a/1', 'a/2']);
  });

  it('takes a sequence in order only', () => {
    expect(offerAll(matcherOf('sequence', ['a', 'b']), ['b/1', 'a/2', 'c/3', 'b/4'])).toEqual(['a/2', 'b/4']);
  });

  it.each(['all', 'sequence'])('follows every correlation value for %s, and no event that has none', (mode) => {
    const matcher = matcherOf(mode, ['a', 'b'], [['subject']]);
    expect(offerAll(matcher, ['a', 'b', 'a/1', 'a/2'])).toBeUndefined();
    expect(matcher.progress()).toMatchObject({ missing: [{ label: 'b' }], value: '1' });
    expect(offerAll(matcher, ['b/3', 'b/2'])).toEqual(['a/2', 'b/2']);
  });

  it('tells large integers apart, and takes 17 and "17" for one value', () => {
    const read = (data: string) => correlatorOf([['id2']])(StoredEvent.of(`{"data":{"id2":${data}}}`));
    expect(read('9007199254740993')).not.toBe(read('9007199254740992'));
    expect([read('17'), read('"17"'), read('null')]).toEqual(['17', '17', undefined]);
  });

  it('forgets the oldest flows, and counts them, when there is no room', () => {
    const matcher = matcherOf('all', ['a', 'b'], [['subject']], 10_000);
    const begun = Array.from({ length: 100 }, (_, n) => `a/${n}`);
    expect(offerAll(matcher, [...begun, 'b/0', 'b/99'])).toEqual(['a/99', 'b/99']);
    expect(matcher.forgotten).toBeGreaterThan(70);
  });

  it('ends at the first event after which trying every assignment would', () => {
    const wanted = fc.record({ pattern: fc.constantFrom('*', 'x.*', 'x.a', 'x.b', 'y.a', '*.a'), keyed: fc.boolean() });
    const arriving = fc.record({
      type: fc.constantFrom('x.a', 'x.b', 'y.a', 'y.b'),
      subject: fc.constantFrom('1', '2'),
    });
    const property = (wants, events) => {
      const correlator = correlatorOf([['subject']]);
      const expected = wants.map(({ pattern, keyed }) => ({
        ...expectedOfPattern(pattern),
        correlator: keyed ? correlator : undefined,
      }));
      const fits = (place: number, event, subject: string) =>
        expected[place].test(stored(event)) && (!wants[place].keyed || event.subject === subject);
      const solves = (place: number, free: object[], subject: string) =>
        place === expected.length ||
        free.some((event, at) => fits(place, event, subject) && solves(place + 1, free.toSpliced(at, 1), subject));
      const matcher = new Matcher({ mode: 'all', expected });
      for (const [at, event] of events.entries()) {
        const met = matcher.offer(stored(event), () => event);
        expect(met !== undefined).toBe(['1', '2'].some((subject) => solves(0, events.slice(0, at + 1), subject)));
        if (!met) continue;
        expect(new Set(met).size).toBe(expected.length);
        expect(['1', '2'].some((subject) => met.every((one, place) => fits(place, one, subject)))).toBe(true);
        return;
      }
    };
    fc.assert(
      fc.property(fc.array(wanted, { minLength: 1, maxLength: 4 }), fc.array(arriving, { maxLength: 8 }), property),
      { numRuns: 1000 },
    );
  });
});
