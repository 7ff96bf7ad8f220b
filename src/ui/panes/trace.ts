import { trace } from '../../core/reading/trace.js';
import { visible } from '../../core/visible.js';
import { traceLines } from '../../views/trace.js';
import type { Desk } from '../desk.js';
import type { Sheet, View } from '../view.js';
import { Page } from './page.js';
import { failureLine } from './remark.js';

export function tracePage(desk: Desk, id: string): View {
  const { session, style } = desk;
  const traced = session.reading(() => trace(session.broker, id, desk.signal), { everyMs: 2000 });
  const sheet: Sheet = {
    key: `trace ${id}`,
    title: `Trace of ${visible(id)}`,
    lines() {
      if (traced.value) return traceLines(traced.value, desk.json);
      return [traced.error ? failureLine(traced.error, style) : style.dim('Reading…')];
    },
  };
  desk.message.say('', 'dim', desk.command('trace', id));
  return new Page(desk, () => sheet);
}
