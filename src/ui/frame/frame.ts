import { clip, fit, unpainted, widthOf } from '../../views/cells.js';
import type { Desk } from '../desk.js';
import type { Dialog, Drawing, Size, View } from '../view.js';
import { footerLines } from './footer.js';
import { headerLines } from './header.js';
import { type Area, arrange } from './layout.js';

export interface PlacedPane extends Area {
  name: string;
  /** The top edge, with the title in it. */
  edge: string;
  lines: string[];
  focused: boolean;
  colour: 'cyan' | 'red' | 'yellow' | undefined;
  dim: boolean;
}

/** Everything on the screen, as plain data. Later panes lie over earlier ones. */
export interface Frame extends Size {
  top: string[];
  bottom: string[];
  panes: PlacedPane[];
}

const DIALOG_WIDTH = 104;

function boxed(desk: Desk, name: string, area: Area, drawing: Drawing, tone: PlacedPane['colour']): PlacedPane {
  const { style } = desk;
  const [start, line, end] = tone ? '┏━┓' : '╭─╮';
  const paint = tone ? style[tone] : style.dim;
  const note = drawing.note ? clip(` ${drawing.note} `, area.width - 16) : '';
  const title = clip(` ${drawing.title} `, area.width - 3 - widthOf(note));
  const rule = (line as string).repeat(Math.max(0, area.width - 2 - widthOf(title) - widthOf(note)));
  return {
    name,
    ...area,
    edge: paint(start as string) + title + paint(rule) + note + paint(end as string),
    lines: drawing.lines.slice(0, area.height - 2).map((text) => clip(text, area.width - 2)),
    focused: tone !== undefined,
    colour: desk.options.colour ? tone : undefined,
    dim: desk.options.colour && !tone,
  };
}

function placeView(desk: Desk, name: string, view: View, area: Area, number?: number): PlacedPane {
  const focused = view === desk.view;
  const drawing = view.draw({ width: area.width - 2, height: area.height - 2 }, focused);
  if (desk.dialog && !desk.dialog.isHidden) {
    const fade = (text: string) => desk.style.dim(unpainted(text));
    const title = fade(`${number ?? ''} ${drawing.title}`.trim());
    return boxed(
      desk,
      name,
      area,
      { title, note: fade(drawing.note ?? ''), lines: drawing.lines.map(fade) },
      undefined,
    );
  }
  const title = (number ? `${desk.style.cyan(String(number))} ` : '') + desk.style.bold(drawing.title);
  return boxed(desk, name, area, { ...drawing, title }, focused ? 'cyan' : undefined);
}

function placeDialog(desk: Desk, dialog: Dialog, body: Area): PlacedPane {
  const width = body.width < 84 ? body.width : Math.min(DIALOG_WIDTH, body.width - 8);
  const { title, note, lines } = dialog.draw({ width: width - 4, height: body.height - 2 }, true);
  const height = Math.min(lines.length + 2, body.height);
  const area = {
    width,
    height,
    left: (body.width - width) >> 1,
    top: body.top + Math.floor((body.height - height) / 3),
  };
  const covering = lines.map((line) => fit(` ${line}`, width - 2));
  return boxed(desk, 'dialog', area, { title: desk.style.bold(title), note, lines: covering }, dialog.tone ?? 'cyan');
}

function placeViews(desk: Desk, body: Area): PlacedPane[] {
  const { board } = desk;
  if (!board || desk.opened.length > 0) return [placeView(desk, 'whole', desk.view, body)];
  return arrange(body, board.focus, board.rowCounts()).flatMap((area, pane) =>
    area ? [placeView(desk, String(pane), board.panes[pane] as View, area, pane + 1)] : [],
  );
}

export function composeFrame(desk: Desk, { width, height }: Size): Frame {
  if (width < 30 || height < 8)
    return { width, height, top: [clip('Too small; q quits', width)], bottom: [], panes: [] };
  const top = headerLines(desk, width);
  const bottom = footerLines(desk, width, height < 16 ? 1 : 4);
  const body = { left: 0, top: top.length, width, height: height - top.length - bottom.length };
  const panes = placeViews(desk, body);
  if (desk.dialog && !desk.dialog.isHidden) panes.push(placeDialog(desk, desk.dialog, body));
  return { width, height, top, bottom, panes };
}
