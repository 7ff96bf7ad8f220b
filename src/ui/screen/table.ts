import type { Style } from '../../views/style.js';
import { COLUMN_GAP, type Column, layOutTable } from '../../views/table.js';
import { fit, unpainted } from '../../views/text-width.js';

export function tableLines<Row>(all: Column<Row>[], rows: readonly Row[], width: number, style: Style): string[] {
  const { columns, widths, cells } = layOutTable(all, rows, width);
  const line = (texts: string[]) =>
    texts.map((text, at) => fit(text, widths[at] as number, columns[at]?.right ? 'right' : 'left')).join(COLUMN_GAP);
  return [style.dim(line(columns.map(({ title }) => title))), ...cells.map(line)];
}

/** Prefixes a line with two marker cells, so that chosen and marked rows can be told apart without colour. */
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
