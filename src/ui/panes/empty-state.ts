import { isKind } from '../../core/errors.js';
import type { Style } from '../../views/style.js';
import { wrap } from '../../views/text-width.js';
import { explain } from '../status-message.js';

export function emptyStateLines(sentences: string[], width: number): string[] {
  return sentences.flatMap((sentence) => [...wrap(sentence, width - 4)].map((line) => `  ${line}`));
}

export function failureLine(error: unknown, style: Style): string {
  return style[isKind(error, 'unsupported') ? 'dim' : 'red'](explain(error));
}
