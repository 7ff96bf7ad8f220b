import type { JsonInput } from '../json-input.js';

/** Converts between avsc's values of one type and exact JSON. */
export interface Mapping<Value = unknown> {
  toJson(value: Value, depth: number): string;
  /** `original` is the value before the edit. In a field's default, bytes are text with one character for each byte. */
  fromJson(input: JsonInput, original?: Value, isDefault?: boolean): Value;
}

export type Members = Record<string, unknown>;
