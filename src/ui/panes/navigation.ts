import type { Actions } from '../keys.js';

/** Returns a view's movement actions. Jumping to the first or last row calls `step` with an infinite distance. */
export function navigationActions(step: (by: number) => unknown, pageRows: number): Actions {
  const page = Math.max(1, pageRows - 1);
  return {
    down: () => step(1),
    up: () => step(-1),
    pageDown: () => step(page),
    pageUp: () => step(-page),
    first: () => step(Number.NEGATIVE_INFINITY),
    last: () => step(Number.POSITIVE_INFINITY),
  };
}
