import { wrap } from '../../views/text-width.js';
import type { Dashboard } from '../dashboard-state.js';
import type { Dialog } from '../view.js';

const SHOW_AFTER_MS = 200;

export interface RunningOptions {
  lines?(width: number): string[];
  /** Whether to return the result even if the work was stopped, as for a count of the letters replayed so far. */
  keepsPartial?: boolean;
}

/** Captures the keyboard while `work` runs. Esc aborts the work. */
export async function whileRunning<Result>(
  dashboard: Dashboard,
  title: string,
  work: (signal: AbortSignal) => Promise<Result>,
  { lines, keepsPartial }: RunningOptions = {},
): Promise<Result | undefined> {
  const stopper = new AbortController();
  const dialog: Dialog = {
    isHidden: true,
    draw: ({ width }) => ({
      title,
      note: dashboard.style.dim(stopper.signal.aborted ? 'stopping…' : 'esc stops'),
      lines: (lines?.(width) ?? ['One moment…']).flatMap((line) => [...wrap(line, width)]),
    }),
    actions: () => ({ cancel: () => stopper.abort() }),
  };
  const timer = setTimeout(() => {
    dialog.isHidden = false;
    dashboard.requestFrame();
  }, SHOW_AFTER_MS);
  let close: (() => void) | undefined;
  void dashboard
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
