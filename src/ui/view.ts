import type { Actions } from './keys.js';
import type { Session } from './live/session.js';

export interface Size {
  width: number;
  height: number;
}

/** The contents of a box. All of the text is already safe for a terminal. */
export interface Drawing {
  title: string;
  note?: string | undefined;
  lines: string[];
}

/** The full description of one item, such as an event or a subscription. */
export interface Detail {
  /** Identifies the item. The page keeps its scroll position for as long as the key is unchanged. */
  key: string;
  title: string;
  /** Yields the detail's lines, of which only as many are read as fit the screen. */
  lines(width: number): Iterable<string>;
  /** Lines that stay visible below the scrolling lines. */
  foot?(): string[];
  actions?(): Actions;
}

/** The content of a pane or of the whole screen. */
export interface View {
  draw(size: Size, focused: boolean): Drawing;
  actions(): Actions;
  detail?(): Detail | undefined;
}

/** A dialog lies over the views and receives every key. It draws only as many lines as it needs. */
export interface Dialog extends View {
  /** A hidden dialog captures keys but is not drawn, so that brief work does not flash on the screen. */
  isHidden?: boolean;
  tone?: 'red' | 'yellow' | undefined;
  /** A dialog that takes text receives typed and pasted characters here, and they never trigger key bindings. */
  insert?(text: string): void;
}

/** The first screen, with its four panes. */
export interface Overview {
  session: Session;
  panes: readonly View[];
  focus: number;
  focused: View;
  choose(pane: number): void;
  /** The rows that the Subscriptions and Dead letters panes need. */
  rowCounts(): [number, number];
}
