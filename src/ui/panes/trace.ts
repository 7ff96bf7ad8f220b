import { escapeTerminal } from '../../core/escape-terminal.js';
import { trace } from '../../core/reading/trace.js';
import { traceLines } from '../../views/trace.js';
import type { Dashboard } from '../dashboard-state.js';
import type { Detail, View } from '../view.js';
import { DetailPage } from './detail-page.js';
import { failureLine } from './empty-state.js';

export function tracePage(dashboard: Dashboard, id: string): View {
  const { session, style } = dashboard;
  const traced = session.poll(() => trace(session.broker, id, dashboard.signal), { everyMs: 2000 });
  const detail: Detail = {
    key: `trace ${id}`,
    title: `Trace of ${escapeTerminal(id)}`,
    lines() {
      if (traced.value) return traceLines(traced.value, dashboard.json);
      return [traced.error ? failureLine(traced.error, style) : style.dim('Reading…')];
    },
  };
  dashboard.message.say('', 'dim', dashboard.command('trace', id));
  return new DetailPage(dashboard, () => detail);
}
