// Controls, and the marks that reorder or break a line without being seen.
const UNSAFE = /[\p{Cc}\p{Cs}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;
const SHORT: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

function spell(character: string): string {
  return SHORT[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** Anyone's text as one line that cannot control a terminal. The escapes are JSON's, so JSON keeps its meaning. */
export function escapeTerminal(text: string): string {
  return text.replace(UNSAFE, spell);
}

/** The same, but keeping line breaks. */
export function escapeTerminalLines(text: string): string {
  return text.replace(UNSAFE, (character) => (character === '\n' ? character : spell(character)));
}
