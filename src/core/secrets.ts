const SECRET =
  /(?:^|_)(?:pass(?:word|wd|phrase)|pwd|secrets?|token|authorization|credentials?|cookie)(?:$|_)|(?:password|secret|token|authorization|cookie|(?:api|private|access)_?key)s?$(?<!tokens)/;

/** Whether a member's name says that its value is a password, a key or the like. */
export function isSecretKey(name: string): boolean {
  return SECRET.test(
    name
      .slice(-100)
      .replace(/([a-z\d])([A-Z])/g, '$1_$2')
      .replace(/[^a-z\d]+/gi, '_')
      .toLowerCase(),
  );
}

/** Whether to hide the value at a path, such as `['data', 'card', 'number']`. Paths omit array indexes. */
export type Mask = (names: readonly string[]) => boolean;
