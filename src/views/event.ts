import type { Meta } from '../core/broker/log.js';
import { escapeTerminal } from '../core/escape-terminal.js';
import { isErased } from '../core/events/erased.js';
import type { StoredEvent } from '../core/events/stored-event.js';
import { UNDECODED_MARK } from '../core/events/undecoded.js';
import { ABSENT, eventLocator } from '../core/json/navigate.js';
import { counted, formatClock, formatDate } from './format.js';
import { inlineJson, type JsonView, maskedText } from './json.js';
import { HIDDEN, type Mask } from './mask.js';
import { paintOfType } from './style.js';

const DATA_LENGTH = 4000;
const LABEL_LENGTH = 500;
const locateData = eventLocator(['data']);

export function dataSummary(event: StoredEvent, view: JsonView, length: number): string {
  const start = locateData(event.bytes, event.start);
  const problem = start === ABSENT || event.mayBeUndecoded ? attributeText(event, UNDECODED_MARK, view) : undefined;
  const reason = problem === undefined ? '' : `${view.style.yellow(`Not decoded: ${problem}`)} `;
  if (start !== ABSENT) return reason + inlineJson({ bytes: event.bytes, start, names: ['data'] }, view, length);
  if (isErased(event)) return view.style.yellow('(erased)');
  const base64 = event.text('data_base64');
  return base64 === undefined
    ? ''
    : reason + view.style.dim(`(${counted(Buffer.byteLength(base64, 'base64'), 'byte')} of binary data)`);
}

/** Makes the value of an attribute or a header safe to show: masked, shortened and escaped. */
export function labelText(text: string, names: string[], mask: Mask): string {
  if (mask(names)) return HIDDEN;
  const shown = maskedText(text, names, mask);
  return escapeTerminal(shown.length > LABEL_LENGTH ? `${shown.slice(0, LABEL_LENGTH)}…` : shown);
}

export function attributeText(event: StoredEvent, name: string, { mask }: JsonView): string | undefined {
  const text = event.text(name);
  return text === undefined ? undefined : labelText(text, [name], mask);
}

/** Returns a function that formats each event as one line. Columns widen as longer values arrive. */
export function eventLineFormatter(
  view: JsonView,
  { positions = false } = {},
): (event: StoredEvent, meta: Meta | undefined) => string {
  const { style } = view;
  const widths = { type: 0, subject: 0 };
  const column = (name: keyof typeof widths, text: string) => {
    if (text.length <= 32) widths[name] = Math.max(widths[name], text.length);
    return text.padEnd(widths[name]);
  };
  return (event, meta) => {
    const day = meta && formatDate(meta.receivedAt);
    const arrival = meta ? (day === formatDate(Date.now()) ? '' : `${day} `) + formatClock(meta.receivedAt) : '';
    const type = attributeText(event, 'type', view) ?? '';
    const version =
      meta?.streamVersion === undefined ? '' : `${attributeText(event, 'stream', view) ?? ''}@${meta.streamVersion}`;
    return [
      style.dim(arrival),
      positions && meta ? style.dim(`#${escapeTerminal(meta.position)}`) : '',
      paintOfType(style, type)(column('type', type)),
      column('subject', [version, attributeText(event, 'subject', view)].filter(Boolean).join(' ')),
      dataSummary(event, view, DATA_LENGTH),
      style.dim(attributeText(event, 'id', view) ?? ''),
    ]
      .filter((part) => part !== '')
      .join('  ');
  };
}
