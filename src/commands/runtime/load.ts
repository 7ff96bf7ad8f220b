/** bin/evt.js supplies this function, as a cached script cannot call `import()`. Relative paths start from `bin`. */
declare const importModule: (specifier: string) => Promise<unknown>;

export function loadModule(url: string): Promise<unknown> {
  return importModule(url);
}
