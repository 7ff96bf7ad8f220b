/** Replaces `import()`, which a bytecode-cached script cannot call. bin/evt.js defines it, so paths start there. */
declare const importModule: (specifier: string) => Promise<unknown>;

export function loadModule(url: string): Promise<unknown> {
  return importModule(url);
}
