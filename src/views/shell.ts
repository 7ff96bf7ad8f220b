import { redactUrl } from '../core/broker/redact.js';
import { escapeTerminal } from '../core/escape-terminal.js';

/** One shell word that means exactly this text, in bash and zsh, and holds no control character. */
export function shellWord(text: string): string {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(text)) return text;
  if (escapeTerminal(text) === text) return `'${text.replaceAll("'", `'\\''`)}'`;
  return `$'${escapeTerminal(text.replace(/['\\]/g, '\\$&'))}'`;
}

/** An evt command that can be pasted. Secrets in a URL are left out. */
export function commandLine(words: readonly string[]): string {
  return ['evt', ...words.map((word, index) => shellWord(words[index - 1] === '--url' ? redactUrl(word) : word))].join(
    ' ',
  );
}
