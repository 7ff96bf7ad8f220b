/**
 * Narrows columns until they take `excess` cells fewer, or can give no more. `leasts` has the narrowest of each one that
 * may be cut. The one with most to spare gives way first.
 */
export function narrowed(widths: readonly number[], leasts: readonly (number | undefined)[], excess: number): number[] {
  const spare = widths.map((width, at) => Math.max(0, width - (leasts[at] ?? width)));
  const result = [...widths];
  for (let left = excess; left > 0 && Math.max(...spare) > 0; left--) {
    const at = spare.indexOf(Math.max(...spare));
    (spare[at] as number)--;
    (result[at] as number)--;
  }
  return result;
}
