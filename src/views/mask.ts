import { isSecretKey, type Mask } from '../core/secrets.js';

export type { Mask };

export const REVEALED: Mask = () => false;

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
    isSecretKey(names.at(-1) as string) ||
    all.some(
      (path) => path.length === names.length && path.every((name, index) => name === '*' || name === names[index]),
    );
}
