import type { TypeSummary } from '../../core/broker/log.js';
import { type AuditEntry, readAudit } from '../../core/operations/audit.js';
import { listTypes } from '../../core/reading/types.js';
import { listSchedules } from '../../core/schedules/list.js';
import { describeChange } from '../../views/audit.js';
import { indentedJson } from '../../views/json.js';
import { paintOfType } from '../../views/style.js';
import { formatCount, formatMoment, formatRate } from '../../views/words.js';
import { showEvents } from '../actions/filter.js';
import type { Desk } from '../desk.js';
import { EVENTS } from '../frame/layout.js';
import { ageOf } from '../frame/marks.js';
import type { View } from '../view.js';
import { List, type ListSpec } from './list.js';

const MOST_AUDITED = 1000;

/** A list that reads its own rows, every few seconds while it is on the screen. */
function catalogue<Item>(desk: Desk, load: () => Promise<Item[]>, spec: Omit<ListSpec<Item>, 'items' | 'error'>): View {
  const reading = desk.session.reading(load, { everyMs: desk.session.broker.traits.foreign ? 5000 : 2000 });
  return new List<Item>(desk, {
    ...spec,
    items: () => reading.value,
    error: () => reading.error,
    actions: (chosen, marked) => ({ refresh: () => reading.expire(), ...spec.actions?.(chosen, marked) }),
  });
}

function showType(desk: Desk, type: string): Promise<void> {
  desk.showPane(EVENTS);
  return showEvents(desk, { patterns: [type] });
}

function typesView(desk: Desk): View {
  return catalogue<TypeSummary>(desk, () => listTypes(desk.session.broker), {
    title: 'Types',
    empty: () => ['No event has been seen yet.'],
    keyOf: ({ type }) => type,
    columns: [
      { title: 'TYPE', text: ({ type }) => type, paint: ({ type }) => paintOfType(desk.style, type), least: 20 },
      { title: 'COUNT', text: ({ count }) => formatCount(count), right: true },
      { title: 'RATE', text: ({ perSecond }) => formatRate(perSecond), right: true },
      { title: 'LAST', text: ({ lastAt }) => ageOf(lastAt), right: true },
    ],
    actions: (chosen) => ({ open: chosen && (() => showType(desk, chosen.type)) }),
  });
}

function schedulesView(desk: Desk): View {
  const { style } = desk;
  return catalogue(desk, () => listSchedules(desk.session.broker), {
    title: 'Schedules',
    empty: () => [`None yet: see ${style.cyan('evt schedule add --help')}`],
    keyOf: ({ name }) => name,
    columns: [
      { title: 'NAME', text: ({ name }) => name, paint: () => style.bold, least: 12 },
      { title: 'WHEN', text: ({ schedule }) => schedule, least: 12 },
      { title: 'ZONE', text: ({ timeZone }) => timeZone, from: 100 },
      { title: 'TYPE', text: ({ type }) => type, paint: ({ type }) => paintOfType(style, type), least: 12 },
      { title: 'NEXT', text: ({ nextAt }) => (nextAt === null ? 'never' : formatMoment(nextAt)) },
      { title: 'LAST', text: ({ lastAt }) => ageOf(lastAt), right: true, from: 90 },
      {
        title: 'STATE',
        text: ({ running }) => (running ? 'running' : 'no runner'),
        paint: ({ running }) => (running ? style.green : style.yellow),
      },
    ],
    actions: (chosen) => ({ open: chosen && (() => showType(desk, chosen.type)) }),
  });
}

function auditView(desk: Desk): View {
  const { style } = desk;
  const load = async () => {
    const entries: AuditEntry[] = [];
    for await (const entry of readAudit(desk.session.broker)) if (entries.push(entry) === MOST_AUDITED) break;
    return entries;
  };
  const paints = { done: style.green, failed: style.red, started: style.yellow };
  return catalogue(desk, load, {
    title: 'Audit',
    note: () => 'newest first',
    empty: () => ['Nobody has changed anything yet.'],
    keyOf: ({ at, action, resource }) => `${new Date(at).toISOString()} ${action} ${resource ?? ''}`.trim(),
    columns: [
      { title: 'WHEN', text: ({ at }) => formatMoment(at) },
      { title: 'WHO', text: ({ by }) => by, least: 10 },
      { title: 'ACTION', text: ({ action }) => action, paint: () => style.bold },
      { title: 'ON', text: ({ resource }) => resource ?? '', least: 12 },
      { title: 'OUTCOME', text: ({ outcome }) => outcome, paint: ({ outcome }) => paints[outcome] },
      {
        title: 'DETAILS',
        text: (entry) => [entry.reason, describeChange(entry)].filter(Boolean).join(': '),
        least: 7,
        grows: true,
      },
    ],
    sheet: (current) => ({
      key: 'audit',
      title: 'Audit entry',
      lines: () => indentedJson({ bytes: Buffer.from(JSON.stringify(current())), start: 0 }, desk.json),
    }),
  });
}

/** What `:` leads to besides contexts, and the command that lists the same. */
export const CATALOGUES = new Map([
  ['types', { view: typesView, words: ['types'] }],
  ['schedules', { view: schedulesView, words: ['schedule', 'list'] }],
  ['audit', { view: auditView, words: ['audit'] }],
]);
