import { wrap } from '../../views/cells.js';
import type { Desk } from '../desk.js';
import type { Dialog } from '../view.js';

const UNSEEN_MS = 200;

export interface WorkingOptions {
  /** What to show while it runs. */
  lines?(width: number): string[];
  /** Whether a result counts although the work was stopped, as a tally does. */
  keepsPartial?: boolean;
}

/** Holds the keys while work runs. Esc stops it. */
export async function working<Result>(
  desk: Desk,
  title: string,
  work: (signal: AbortSignal) => Promise<Result>,
  { lines, keepsPartial }: WorkingOptions = {},
): Promise<Result | undefined> {
  const stopper = new AbortController();
  const dialog: Dialog = {
    isHidden: true,
    draw: ({ width }) => ({
      title,
      note: desk.style.dim(stopper.signal.aborted ? 'stopping…' : 'esc stops'),
      lines: (lines?.(width) ?? ['One moment…']).flatMap((line) => [...wrap(line, width)]),
    }),
    actions: () => ({ cancel: () => stopper.abort() }),
  };
  const timer = setTimeout(() => {
    dialog.isHidden = false;
    desk.changed();
  }, UNSEEN_MS);
  let close: (() => void) | undefined;
  void desk
    .ask((answer) => {
      close = answer;
      return dialog;
    })
    .then(() => stopper.abort());
  try {
    const result = await work(stopper.signal);
    return stopper.signal.aborted && !keepsPartial ? undefined : result;
  } catch (error) {
    if (stopper.signal.aborted && !keepsPartial) return undefined;
    throw error;
  } finally {
    clearTimeout(timer);
    close?.();
  }
}
