import { isKind } from '../../core/errors.js';
import type { Style } from '../../views/style.js';
import { wrap } from '../../views/text-width.js';
import { explain } from '../status-message.js';

/** Wraps and indents the sentences that a pane shows when it has no rows. */
export function emptyStateLines(sentences: string[], width: number): string[] {
  return sentences.flatMap((sentence) => [...wrap(sentence, width - 4)].map((line) => `  ${line}`));
}

/** A feature that the broker lacks is dimmed instead of red, as it is not a failure. */
export function failureLine(error: unknown, style: Style): string {
  return style[isKind(error, 'unsupported') ? 'dim' : 'red'](explain(error));
}
