import { quoted } from '../errors.js';
import type { Block } from './block.js';

/** Tests a value in an event. A missing value is passed as `undefined`. */
export type ValueTest = (value: unknown) => boolean;

const isNumber = (value: unknown): value is number => typeof value === 'number' || typeof value === 'bigint';
const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Builds an ordering operator. Numbers compare only with numbers, and text only with text; other values fail. */
function ordering(holds: (value: number, bound: number) => boolean): (operand: Block) => ValueTest {
  return (operand) => {
    const bound = operand.value;
    if (isNumber(bound)) return (value) => isNumber(value) && holds(value, bound);
    if (typeof bound === 'string') return (value) => typeof value === 'string' && holds(value as never, bound as never);
    throw operand.refuse(`${operand.name} needs a number or text`);
  };
}

const OPERATORS: Record<string, (operand: Block) => ValueTest> = {
  $gt: ordering((value, bound) => value > bound),
  $gte: ordering((value, bound) => value >= bound),
  $lt: ordering((value, bound) => value < bound),
  $lte: ordering((value, bound) => value <= bound),
  $ne(operand) {
    const equals = subsetTest(operand);
    return (value) => value !== undefined && !equals(value);
  },
  $in(operand) {
    if (!operand.isList) throw operand.refuse('$in needs a list');
    const choices = operand.parts().map(subsetTest);
    return (value) => choices.some((test) => test(value));
  },
};

function memberTest(member: Block): ValueTest {
  const { name } = member;
  if (Object.hasOwn(OPERATORS, name)) return OPERATORS[name]?.(member) as ValueTest;
  if (name.startsWith('$'))
    throw member.refuse(
      `The operator ${quoted(name)} is not supported`,
      `There is ${Object.keys(OPERATORS).join(', ')}.`,
    );
  const test = subsetTest(member);
  return (value) => isRecord(value) && test(Object.hasOwn(value, name) ? value[name] : undefined);
}

/** Builds a partial match: an object needs only the members that `model` has, but a list must match item by item. */
export function subsetTest(model: Block): ValueTest {
  if (model.isObject) {
    const tests = model.parts().map(memberTest);
    return tests.length === 0 ? isRecord : (value) => tests.every((test) => test(value));
  }
  if (model.isList) {
    const tests = model.parts().map(subsetTest);
    return (value) =>
      Array.isArray(value) && value.length === tests.length && tests.every((test, index) => test(value[index]));
  }
  const wanted = model.value;
  return isNumber(wanted)
    ? (value) => isNumber(value) && value <= wanted && value >= wanted
    : (value) => value === wanted;
}
