import { fail, type Known, type Scope, Structure, toBoolean, toInteger, toNumeric } from './values.js';

interface FilterFunction {
  /** The function's minimum and maximum number of arguments. */
  takes: [number, number];
  /** The result when an argument raised an error. */
  zero: Known;
  run(values: [Known, Known, ...Known[]], scope: Scope): Known;
}

const MIN_INT32 = -(2n ** 31n);

function onText(change: (text: string) => string): FilterFunction {
  return { takes: [1, 1], zero: '', run: ([value]) => change(String(value)) };
}

function sliceFunction(cut: (characters: string[], count: number) => string[]): FilterFunction {
  return {
    takes: [2, 2],
    zero: '',
    run([value, length], scope) {
      const count = Number(toInteger(length, scope));
      return count < 0 ? fail(scope, 'functionEvaluation', String(value)) : cut([...String(value)], count).join('');
    },
  };
}

export const FUNCTIONS = new Map<string, FilterFunction>(
  Object.entries<FilterFunction>({
    INT: { takes: [1, 1], zero: 0n, run: ([value], scope) => toInteger(value, scope) },
    BOOL: {
      takes: [1, 1],
      zero: false,
      run: ([value], scope) =>
        typeof value === 'bigint' || typeof value === 'number' ? Number(value) !== 0 : toBoolean(value, scope),
    },
    STRING: onText((text) => text),
    LOWER: onText((text) => text.toLowerCase()),
    UPPER: onText((text) => text.toUpperCase()),
    TRIM: onText((text) => text.trim()),
    ABS: {
      takes: [1, 1],
      zero: 0n,
      run([value], scope) {
        const numeric = toNumeric(value, scope);
        if (numeric === MIN_INT32) return fail(scope, 'math', -MIN_INT32 - 1n);
        return numeric < 0 ? -numeric : numeric;
      },
    },
    LENGTH: {
      takes: [1, 1],
      zero: 0n,
      run: ([value]) => BigInt(value instanceof Structure ? value.size : [...String(value)].length),
    },
    CONCAT: { takes: [0, Number.POSITIVE_INFINITY], zero: '', run: (values) => values.join('') },
    CONCAT_WS: {
      takes: [1, Number.POSITIVE_INFINITY],
      zero: '',
      run: ([separator, ...values]) => values.join(String(separator)),
    },
    LEFT: sliceFunction((characters, count) => characters.slice(0, count)),
    RIGHT: sliceFunction((characters, count) => characters.slice(Math.max(0, characters.length - count))),
    SUBSTRING: {
      takes: [2, 3],
      zero: '',
      run([value, position, length], scope) {
        const characters = [...String(value)];
        const from = Number(toInteger(position, scope));
        const count = length === undefined ? characters.length : Number(toInteger(length, scope));
        if (Math.abs(from) > characters.length || count < 0) return fail(scope, 'functionEvaluation', '');
        const start = from > 0 ? from - 1 : characters.length + from;
        return characters.slice(start, start + count).join('');
      },
    },
  }),
);
