import { redactUrl } from '../core/broker/redact.js';
import { escapeTerminal } from '../core/escape-terminal.js';

/** Quotes text as one word for bash and zsh. The word contains no raw control character. */
export function shellWord(text: string): string {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(text)) return text;
  if (escapeTerminal(text) === text) return `'${text.replaceAll("'", `'\\''`)}'`;
  return `$'${escapeTerminal(text.replace(/['\\]/g, '\\$&'))}'`;
}

/** Formats an evt command for pasting, with the secrets in its URLs hidden. */
export function commandLine(words: readonly string[]): string {
  return [
    'evt',
    ...words.map((word, index) =>
      shellWord(['--url', '--registry'].includes(words[index - 1] ?? '') ? redactUrl(word) : word),
    ),
  ].join(' ');
}
