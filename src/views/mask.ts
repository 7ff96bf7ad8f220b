/** Whether to hide the value under these member names, outermost first. Arrays add no name. */
export type Mask = (names: readonly string[]) => boolean;

export const REVEALED: Mask = () => false;

const SECRET =
  /(?:^|_)(?:pass(?:word|wd|phrase)|pwd|secrets?|token|authorization|credentials?|cookie)(?:$|_)|(?:password|secret|token|(?:api|private|access)_?key)s?$(?<!tokens)/;

/** Hides secrets by their usual names, and the given paths, such as `data.card.number` or `data.users[*].ssn`. */
export function maskOf(paths: readonly string[] = []): Mask {
  const named = paths.map((path) =>
    path
      .replace(/\[(?:\*|\d*)\]/g, '')
      .replace(/\[['"](.*?)['"]\]/g, '.$1')
      .split('.'),
  );
  const all = named.flatMap((path) => (path[0] === 'data' ? [path] : [path, ['data', ...path]]));
  return (names) =>
    SECRET.test(
      (names.at(-1) as string)
        .slice(-100)
        .replace(/([a-z\d])([A-Z])/g, '$1_$2')
        .replace(/[^a-z\d]+/gi, '_')
        .toLowerCase(),
    ) ||
    all.some(
      (path) => path.length === names.length && path.every((name, index) => name === '*' || name === names[index]),
    );
}
