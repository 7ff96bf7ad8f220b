import { isKind } from '../../core/errors.js';
import type { Style } from '../../views/style.js';
import { wrap } from '../../views/text-width.js';
import { explain } from '../status-message.js';

/** Sentences in place of rows, for a pane that has none. */
export function remarkLines(sentences: string[], width: number): string[] {
  return sentences.flatMap((sentence) => [...wrap(sentence, width - 4)].map((line) => `  ${line}`));
}

/** What a broker lacks is no alarm. */
export function failureLine(error: unknown, style: Style): string {
  return style[isKind(error, 'unsupported') ? 'dim' : 'red'](explain(error));
}
