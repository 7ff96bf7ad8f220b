import Table from 'cli-table3';
import { visible } from '../../core/visible.js';
import { clip, widthOf } from '../../views/cells.js';
import { narrowed } from '../../views/columns.js';
import type { Paint } from '../../views/style.js';
import type { Io } from './io.js';

export interface Column<Row> {
  title: string;
  /** Anyone's text: the table makes it safe. */
  text(row: Row): string;
  paint?(row: Row): Paint | undefined;
  right?: boolean;
  /** Whether it may be cut short to fit a terminal. Ids and names, which get pasted, may not. */
  shrinks?: boolean;
}

const GAP = 2;
const NARROWEST = 12;
const WIDEST = 300;
/** cli-table3's layout takes quadratic time, so long tables are laid out in runs of rows with shared widths. */
const ROWS_A_RUN = 25;
const BORDERS =
  'top top-mid top-left top-right bottom bottom-mid bottom-left bottom-right left left-mid mid mid-mid right right-mid';
const CHARS = { ...Object.fromEntries(BORDERS.split(' ').map((name) => [name, ''])), middle: ' '.repeat(GAP) };

export function tableLines<Row>(io: Io, columns: Column<Row>[], rows: readonly Row[]): string[] {
  const texts = rows.map((row) => columns.map(({ text }) => visible(text(row).slice(0, WIDEST * 4))));
  const wanted = columns.map(({ title, shrinks }, index) => {
    const width = texts.reduce((most, row) => Math.max(most, widthOf(row[index] as string)), title.length || 1);
    return shrinks ? Math.min(WIDEST, width) : width;
  });
  const widths = narrowed(
    wanted,
    columns.map(({ shrinks }) => (shrinks ? NARROWEST : undefined)),
    wanted.reduce((sum, width) => sum + width + GAP, -GAP) - (io.width ?? Number.POSITIVE_INFINITY),
  );
  const cells = texts.map((row, at) =>
    row.map((text, index) => (columns[index]?.paint?.(rows[at] as Row) ?? String)(clip(text, widths[index] as number))),
  );
  if (columns.some(({ title }) => title)) cells.unshift(columns.map(({ title }) => io.style.dim(title)));
  const lines: string[] = [];
  for (let at = 0; at < cells.length; at += ROWS_A_RUN) {
    const table = new Table({
      chars: CHARS,
      style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0, compact: true },
      colWidths: widths.slice(),
      colAligns: columns.map(({ right }) => (right ? 'right' : 'left')),
    });
    table.push(...cells.slice(at, at + ROWS_A_RUN));
    for (const line of table.toString().split('\n')) lines.push(line.trimEnd());
  }
  return lines;
}

/** Labels and values, one pair a line. */
export function factLines(io: Io, facts: readonly (readonly [label: string, value: string])[]): string[] {
  const width = Math.max(...facts.map(([label]) => label.length));
  return facts.map(([label, value]) => `${io.style.dim(visible(label).padEnd(width))}  ${visible(value)}`);
}
