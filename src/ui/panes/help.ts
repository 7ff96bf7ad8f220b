import { fit } from '../../views/text-width.js';
import type { Dashboard } from '../dashboard-state.js';
import { KEY_TABLE } from '../keys.js';
import type { Detail, View } from '../view.js';
import { DetailPage } from './detail-page.js';

const COLUMN_WIDTH = 58;

function sectionsOf({ style, target }: Dashboard): string[][] {
  return Object.entries(KEY_TABLE).map(([title, bindings]) => {
    const spell = (keys: readonly string[]) => keys.join(' ').replaceAll('ctrl+', '^');
    const keyWidth = Math.max(...bindings.map(({ keys }) => spell(keys).length), 5);
    const lines = bindings.map(({ keys, does, writes }) => {
      const text = writes && target.readOnly ? style.dim(`read-only: ${does}`) : does;
      return `${style.cyan(spell(keys).padEnd(keyWidth))}  ${text}`;
    });
    return [style.bold(title), ...lines, ''];
  });
}

function helpLines(dashboard: Dashboard, width: number): string[] {
  const sections = sectionsOf(dashboard);
  const count = Math.min(3, Math.floor(width / COLUMN_WIDTH));
  if (count < 2) return sections.flat();
  const columnWidth = Math.min(Math.floor(width / count), 76);
  const columns: string[][] = Array.from({ length: count }, () => []);
  for (const section of sections) columns.reduce((a, b) => (b.length < a.length ? b : a)).push(...section);
  return Array.from({ length: Math.max(...columns.map(({ length }) => length)) }, (_, row) =>
    columns.map((column) => fit(column[row] ?? '', columnWidth)).join(''),
  );
}

export function helpPage(dashboard: Dashboard): View {
  const detail: Detail = {
    key: 'help',
    title: 'Keys',
    lines: (width) => helpLines(dashboard, width),
    actions: () => ({ help: () => dashboard.opened.pop() }),
  };
  return new DetailPage(dashboard, () => detail);
}
