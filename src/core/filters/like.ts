const PIECE = /\\[%_]|[\s\S]/gu;

/** Compiles a LIKE pattern. The parts between `%` signs are found left to right, so matching never backtracks. */
export function compileLike(pattern: string): (text: string) => boolean {
  const runs: (string | null)[][] = [[]];
  for (const [piece] of pattern.matchAll(PIECE)) {
    if (piece === '%') runs.push([]);
    else runs.at(-1)?.push(piece === '_' ? null : piece.replace(/^\\(?=[%_])/, ''));
  }
  const wild = runs.some((run) => run.includes(null));
  if (!wild)
    return matcher(
      runs.map((run) => run.join('')),
      (text, run, from) => text.indexOf(run, from),
      (text, run, at) => text.startsWith(run, at),
    );

  // `_` matches one whole code point, so the text is compared as an array of code points.
  const fits = (text: (string | null)[], run: (string | null)[], at: number) =>
    run.every((piece, i) => piece === null || piece === text[at + i]);
  const find = (text: (string | null)[], run: (string | null)[], from: number) => {
    for (let at = from; at + run.length <= text.length; at++) if (fits(text, run, at)) return at;
    return -1;
  };
  const matches = matcher(runs, find, fits);
  return (text) => matches([...text]);
}

function matcher<Text extends { length: number }>(
  runs: Text[],
  find: (text: Text, run: Text, from: number) => number,
  fits: (text: Text, run: Text, at: number) => boolean,
): (text: Text) => boolean {
  const first = runs[0] as Text;
  const last = runs.at(-1) as Text;
  const middle = runs.slice(1, -1);
  if (runs.length === 1) return (text) => text.length === first.length && fits(text, first, 0);
  return (text) => {
    if (!fits(text, first, 0)) return false;
    let at = first.length;
    for (const run of middle) {
      const found = find(text, run, at);
      if (found === -1) return false;
      at = found + run.length;
    }
    return at <= text.length - last.length && fits(text, last, text.length - last.length);
  };
}
