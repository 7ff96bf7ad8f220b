import type { JsonInput } from '../json-input.js';
import { instantOf } from '../times.js';
import type { FieldPlan, MessagePlan } from './plan.js';

export const ANY_TYPE = '@type';
export const MAX_DURATION_SECONDS = 315_576_000_000;

const WRAPPER = /^(?:(?:Double|Float|U?Int(?:32|64)|Bool|String|Bytes|List)Value|Struct|FieldMask)$/;
const DURATION = /^(-?)(\d{1,12})(?:\.(\d{1,9}))?s$/;
const A_DURATION = 'a duration such as "1.5s"';
/** The types of JSON, in the order of the fields of google.protobuf.Value. */
const VALUE_FIELDS = ['null', 'number', 'string', 'boolean', 'object', 'array'];

/** Whether a type appears in JSON as the value of its only field. */
export function isWrapper(plan: MessagePlan): boolean {
  return WRAPPER.test(plan.wellKnown ?? '');
}

export function hasOwnForm(plan: MessagePlan): boolean {
  return isWrapper(plan) || ['Timestamp', 'Duration', 'Value', 'Any'].includes(plan.wellKnown ?? '');
}

/** Returns the value that the JSON gives to each field of a message other than an Any, by the field's name. */
export function valuesOf(plan: MessagePlan, input: JsonInput): Map<string, JsonInput> {
  const nameAt = (index: number) => (plan.fields[index] as FieldPlan).name;
  const inOrder = (...values: unknown[]) =>
    new Map(values.map((value, index) => [nameAt(index), input.withJson(String(value))]));
  if (isWrapper(plan)) return new Map([[nameAt(0), input]]);
  if (plan.wellKnown === 'Value') return new Map([[nameAt(VALUE_FIELDS.indexOf(input.type)), input]]);
  if (plan.wellKnown === 'Timestamp' && input.type !== 'object') {
    const { seconds, nanos } = instantOf(input);
    return inOrder(seconds, nanos);
  }
  if (plan.wellKnown === 'Duration' && input.type !== 'object') {
    const [, sign, seconds, fraction = ''] = DURATION.exec(input.text(A_DURATION)) ?? [];
    if (seconds === undefined || Number(seconds) > MAX_DURATION_SECONDS) throw input.mustBe(A_DURATION);
    return inOrder(Number(sign + seconds), Number(sign + fraction.padEnd(9, '0')));
  }
  return input.fields(
    plan.name,
    plan.fields.map(({ name }) => name),
  );
}
