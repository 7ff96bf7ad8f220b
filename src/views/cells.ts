import stringWidth from 'string-width';

const graphemes = new Intl.Segmenter();

export function widthOf(text: string): number {
  return /^[ -~]*$/.test(text) ? text.length : stringWidth(text);
}

/** Plain text cut to at most `width` terminal cells, with an ellipsis if anything is lost. */
export function clip(text: string, width: number): string {
  if (width <= 0) return '';
  // No character is narrower than this allows for, so a huge text is never measured whole.
  const head = text.slice(0, width * 12);
  if (head.length === text.length && widthOf(head) <= width) return text;
  if (/^[ -~]*$/.test(head.slice(0, width + 1))) return `${head.slice(0, width - 1)}…`;
  let clipped = '';
  let used = 0;
  for (const { segment } of graphemes.segment(head)) {
    used += widthOf(segment);
    if (used >= width) break;
    clipped += segment;
  }
  return `${clipped}…`;
}
