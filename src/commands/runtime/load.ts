/** Stands in for `import()`, which a cached script cannot call. bin/evt.js defines it, so paths start at `bin`. */
declare const importModule: (specifier: string) => Promise<unknown>;

export function loadModule(url: string): Promise<unknown> {
  return importModule(url);
}
