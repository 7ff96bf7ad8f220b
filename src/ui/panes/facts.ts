import type { Style } from '../../views/style.js';
import { fit, wrap } from '../../views/text-width.js';

/** A label and its text, both safe for a terminal. A fact without text is left out. */
export type Fact = [label: string, text: string | false | undefined];

export function* factLines(facts: Fact[], width: number, style: Style): Generator<string> {
  const shown = facts.filter((fact): fact is [string, string] => Boolean(fact[1]));
  const labelWidth = Math.min(width >> 1, Math.max(0, ...shown.map(([label]) => label.length)));
  for (const [label, text] of shown) {
    let lead = label;
    for (const line of wrap(text, width - labelWidth - 2)) {
      yield `${style.dim(fit(lead, labelWidth))}  ${line}`;
      lead = '';
    }
  }
}
