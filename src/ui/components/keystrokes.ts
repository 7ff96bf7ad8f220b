import type { Key } from 'ink';

const NAMED: [keyof Key, string][] = [
  ['upArrow', 'up'],
  ['downArrow', 'down'],
  ['leftArrow', 'left'],
  ['rightArrow', 'right'],
  ['pageUp', 'pageup'],
  ['pageDown', 'pagedown'],
  ['home', 'home'],
  ['end', 'end'],
  ['return', 'enter'],
  ['escape', 'esc'],
  ['backspace', 'backspace'],
  ['delete', 'delete'],
];
const SPELLED: Record<string, string> = {
  '\r': 'enter',
  '\n': 'enter',
  '\t': 'tab',
  '\b': 'backspace',
  '\x7f': 'backspace',
  '\x1b': 'esc',
  ' ': 'space',
};

function nameOf(character: string): string {
  const code = character.charCodeAt(0);
  return SPELLED[character] ?? (code < 0x20 ? `ctrl+${String.fromCharCode(code + 0x60)}` : character);
}

/** Splits terminal input into key names as in KEY_TABLE. Fast typing can deliver several keys in one string. */
export function keystrokes(input: string, key: Key, isTyping: boolean): string[] {
  if (key.tab) return [key.shift ? 'shift+tab' : 'tab'];
  const named = NAMED.find(([flag]) => key[flag])?.[1];
  const keys = named ? [named] : key.ctrl ? [`ctrl+${input}`] : Array.from(input, nameOf);
  if (!key.meta || (named && named !== 'esc')) return keys;
  // Terminals send Alt+key as Esc and then the key. Ignore both in a text field, where Esc would discard the text.
  return isTyping && !named ? [] : ['esc', ...keys];
}
