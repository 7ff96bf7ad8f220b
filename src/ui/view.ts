import type { Actions } from './keys.js';
import type { Session } from './live/session.js';

export interface Size {
  width: number;
  height: number;
}

/** The inside of a box. All of its text is already safe for a terminal. */
export interface Drawing {
  title: string;
  note?: string | undefined;
  lines: string[];
}

/** One thing in full, such as an event or a subscription. */
export interface Detail {
  /** The same for as long as it is about the same thing. */
  key: string;
  title: string;
  /** Read only as far as the screen needs. */
  lines(width: number): Iterable<string>;
  /** Stays in sight below the lines. */
  foot?(): string[];
  actions?(): Actions;
}

/** What fills a pane or the whole screen. */
export interface View {
  draw(size: Size, focused: boolean): Drawing;
  actions(): Actions;
  /** The chosen row, for the Detail pane. */
  detail?(): Detail | undefined;
}

/** Lies over the views and takes every key. It draws only as many lines as it needs. */
export interface Dialog extends View {
  /** Work that is over in a moment takes the keys, but is not worth a flash on the screen. */
  isHidden?: boolean;
  tone?: 'red' | 'yellow' | undefined;
  /** For one that takes text: typed or pasted, it comes here and is never a key. */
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
