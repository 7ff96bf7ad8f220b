/** Joins the first few names and counts the rest, as in `billing, email, and 3 more`. */
export function shortList(names: readonly string[], most = 10, separator = ', '): string {
  const rest = names.length > most ? [`and ${(names.length - most).toLocaleString('en-US')} more`] : [];
  return [...names.slice(0, most), ...rest].join(separator);
}
