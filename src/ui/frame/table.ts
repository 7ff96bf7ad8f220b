import { visible } from '../../core/visible.js';
import { fit, unpainted, widthOf } from '../../views/cells.js';
import { narrowed } from '../../views/columns.js';
import type { Paint, Style } from '../../views/style.js';

export interface Column<Item> {
  title: string;
  /** Anyone's text: it is made safe here. */
  text(item: Item): string;
  paint?(item: Item): Paint | undefined;
  right?: boolean;
  /** It may be cut down to this width. */
  least?: number;
  /** It takes the room that is left over. */
  grows?: boolean;
  /** It is left out of a table narrower than this. */
  from?: number;
}

const GAP = '  ';
/** Any further, and the eye loses the row between one column and the next. */
const MOST_GROWTH = 30;
const LONGEST_CELL = 1000;

export function cellOf<Item>(column: Column<Item>, item: Item): string {
  return visible(column.text(item).slice(0, LONGEST_CELL));
}

/** The titles, then a line for each item. The widest of the columns that may be cut gives way first. */
export function tableLines<Item>(all: Column<Item>[], items: readonly Item[], width: number, style: Style): string[] {
  const columns = all.filter(({ from = 0 }) => width >= from);
  const cells = items.map((item) => columns.map((column) => cellOf(column, item)));
  const wanted = columns.map(({ title }, at) =>
    Math.min(width, Math.max(title.length, ...cells.map((row) => widthOf(row[at] as string)))),
  );
  const spare = width - GAP.length * (columns.length - 1) - wanted.reduce((sum, one) => sum + one, 0);
  const widths = narrowed(
    wanted,
    columns.map(({ least }) => least),
    -spare,
  );
  const line = (texts: string[]) =>
    columns
      .map(({ right, grows }, at) =>
        fit(
          texts[at] as string,
          (widths[at] as number) + (grows ? Math.max(0, Math.min(spare, MOST_GROWTH)) : 0),
          right ? 'right' : 'left',
        ),
      )
      .join(GAP);
  const painted = (item: Item, row: number) =>
    (cells[row] as string[]).map((text, at) => columns[at]?.paint?.(item)?.(text) ?? text);
  return [style.dim(line(columns.map(({ title }) => title))), ...items.map((item, row) => line(painted(item, row)))];
}

/** Two cells for the markers, then the line. The markers say it all where there is no colour. */
export function markedLine(
  line: string,
  { chosen, marked, focused }: { chosen: boolean; marked?: boolean; focused: boolean },
  width: number,
  style: Style,
): string {
  const mark = marked ? '*' : ' ';
  if (!chosen) return ` ${style.yellow(mark.trim()) || ' '}${line}`;
  return focused ? style.cyan(style.inverse(fit(`>${mark}${unpainted(line)}`, width))) : `>${mark}${line}`;
}
