/** Returns the Levenshtein distance between two words. */
function distance(from: string, to: string): number {
  let row = Array.from({ length: to.length + 1 }, (_, index) => index);
  for (let i = 0; i < from.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < to.length; j++) {
      const [diagonal, above, left] = [row[j], row[j + 1], next[j]] as [number, number, number];
      next.push(Math.min(diagonal + Number(from[i] !== to[j]), above + 1, left + 1));
    }
    row = next;
  }
  return row[to.length] as number;
}

/** Drops letter case and punctuation, so that `orderId`, `order_id` and `Order-ID` give the same text. */
export function lettersOf(word: string): string {
  return word.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '');
}

/** Returns the known word that `word` most likely misspells, if one is close enough. */
export function nearestWord(word: string, known: Iterable<string>): string | undefined {
  const letters = lettersOf(word.slice(0, 100));
  let [nearest, mostEdits] = [undefined as string | undefined, Math.min(2, Math.floor(letters.length / 2))];
  for (const candidate of known) {
    const other = lettersOf(candidate.slice(0, 100));
    if (Math.abs(other.length - letters.length) > mostEdits) continue;
    const edits = distance(letters, other);
    if (edits <= mostEdits) [nearest, mostEdits] = [candidate, edits - 1];
  }
  return nearest;
}
