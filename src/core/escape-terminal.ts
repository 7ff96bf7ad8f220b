// Matches control characters, lone surrogates, and the invisible marks that reorder or break a line.
const UNSAFE = /[\p{Cc}\p{Cs}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;
const SHORT: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

function escapeCharacter(character: string): string {
  return SHORT[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** Escapes untrusted text into one line that cannot control a terminal. The escapes are valid in JSON strings. */
export function escapeTerminal(text: string): string {
  return text.replace(UNSAFE, escapeCharacter);
}

export function escapeTerminalLines(text: string): string {
  return text.replace(UNSAFE, (character) => (character === '\n' ? character : escapeCharacter(character)));
}
