import { escapeTerminal } from '../../core/escape-terminal.js';
import { matchesEverything, suggestPattern } from '../../core/patterns/match.js';
import { attributeText, dataSummary } from '../../views/event.js';
import { formatClock, formatCount, formatDate } from '../../views/format.js';
import { describeUnread } from '../../views/moves.js';
import { paintOfType } from '../../views/style.js';
import { clip, fit, widthOf } from '../../views/text-width.js';
import { writeOut } from '../actions/copy-and-save.js';
import { askFilter, filterText, showEvents } from '../actions/filter.js';
import { askSearch } from '../actions/search.js';
import type { Dashboard } from '../dashboard-state.js';
import type { Actions } from '../keys.js';
import type { Row } from '../live/history.js';
import { Scroller } from '../live/scroller.js';
import type { Session } from '../live/session.js';
import { markedLine } from '../screen/table.js';
import { explain } from '../status-message.js';
import type { Detail, Drawing, Size, View } from '../view.js';
import { DetailPage } from './detail-page.js';
import { emptyStateLines, failureLine } from './empty-state.js';
import { eventDetail } from './event-detail.js';
import { navigationActions } from './navigation.js';

interface Cells {
  /** The width that the cells were formatted for, and whether masked values were revealed. */
  formatKey: string;
  type: string;
  subject: string;
  data: string;
}

export class EventsPane implements View {
  private current: Scroller;
  private pageRows = 1;
  /** The column widths only grow, so that the columns do not shift. */
  private widths = { type: 0, subject: 0 };
  /** The formatted cells of the visible rows, cached so that a large event is scanned only once. */
  private cells = new Map<Row, Cells>();
  private shownDetail: { row: Row; detail: Detail } | undefined;

  constructor(
    private readonly dashboard: Dashboard,
    private readonly session: Session,
  ) {
    this.current = new Scroller(session.feed);
  }

  get scroller(): Scroller {
    if (this.current.feed !== this.session.feed) {
      this.current = new Scroller(this.session.feed);
      this.widths = { type: 0, subject: 0 };
    }
    return this.current;
  }

  draw({ width, height }: Size, focused: boolean): Drawing {
    const { style } = this.dashboard;
    const { scroller } = this;
    const { selection, error, notice, unread } = scroller.feed;
    const search = selection.search ? style.yellow(`  "${escapeTerminal(selection.search)}"`) : '';
    const heading = {
      title: `Events  ${style.cyan(escapeTerminal(filterText(selection)) || '*')}${search}`,
      note: this.note(),
    };
    const doubts = unread > 0 ? [style.yellow(describeUnread(unread))] : [];
    if (!scroller.chosen) return { ...heading, lines: emptyStateLines(['', ...this.whyEmpty(), ...doubts], width) };
    const trouble = error ? [` ${failureLine(error, style)}`] : notice ? [` ${style.yellow(explain(notice))}`] : [];
    trouble.push(...doubts.map((line) => ` ${line}`));
    this.pageRows = height - trouble.length;
    const rows = scroller.window(this.pageRows);
    const lines = this.linesOf(rows, width - 3).map((line, at) =>
      markedLine(line, { chosen: rows[at] === scroller.chosen, focused }, width, style),
    );
    return { ...heading, lines: [...trouble, ...lines] };
  }

  detail(): Detail | undefined {
    const row = this.scroller.shown;
    if (row && this.shownDetail?.row !== row) {
      const isShown = () => this.shownDetail?.row === row || this.dashboard.opened.length > 0;
      this.shownDetail = { row, detail: eventDetail(this.dashboard, row, isShown) };
    }
    return row && this.shownDetail?.detail;
  }

  actions(): Actions {
    const { dashboard, scroller } = this;
    const { selection, state } = scroller.feed;
    const detail = this.detail();
    const search = async () => {
      const text = await askSearch(dashboard, selection.search ?? '');
      if (text !== undefined) await showEvents(dashboard, { ...selection, search: text || undefined });
    };
    const open = () => {
      scroller.hold();
      dashboard.open(new DetailPage(dashboard, () => detail));
    };
    const widened = selection.search ? { ...selection, search: undefined } : { patterns: ['*'] };
    return {
      ...navigationActions((by) => scroller.move(by), this.pageRows),
      ...detail?.actions?.(),
      first: () => scroller.toOldest(),
      last: () => scroller.follow(),
      hold: detail && !scroller.isHeld && (() => scroller.hold()),
      follow: scroller.isHeld && (() => scroller.follow()),
      filter: () => askFilter(dashboard),
      search,
      open: detail && open,
      back: Boolean(selection.search || filterText(selection)) && (() => showEvents(dashboard, widened)),
      write:
        detail &&
        (() =>
          writeOut(
            dashboard,
            'events',
            'jsonl',
            scroller.rows.map(({ event }) => event.json),
          )),
      ...(state === 'on-request' && { refresh: () => showEvents(dashboard, selection) }),
    };
  }

  private linesOf(rows: Row[], width: number): string[] {
    const { dashboard, widths } = this;
    const { style, json } = dashboard;
    const formatKey = `${width} ${dashboard.revealed}`;
    const quiet = { ...json, style: { ...style, cyan: style.dim, green: String, magenta: String } };
    const cellsOf = ({ event }: Row): Cells => ({
      formatKey,
      type: attributeText(event, 'type', json) ?? '',
      subject: attributeText(event, 'subject', json) ?? '',
      data: dataSummary(event, quiet, width),
    });
    const known = (row: Row) => (this.cells.get(row)?.formatKey === formatKey ? this.cells.get(row) : undefined);
    this.cells = new Map(rows.map((row) => [row, known(row) ?? cellsOf(row)]));
    for (const { type, subject } of this.cells.values()) {
      widths.type = Math.max(widths.type, widthOf(type));
      widths.subject = Math.max(widths.subject, widthOf(subject));
    }
    const typeWidth = Math.min(widths.type, Math.floor(width * 0.34));
    const subjectWidth = Math.min(widths.subject, Math.floor(width * 0.18));
    const today = formatDate(Date.now());
    return [...this.cells].map(([{ meta }, { type, subject, data }]) => {
      const [day, clock] = [formatDate(meta.receivedAt), formatClock(meta.receivedAt)];
      const time = day === today ? clock : `${day.slice(5)}  ${clock.slice(0, 5)}`;
      const parts = [style.dim(time), paintOfType(style, type)(fit(type, typeWidth)), fit(subject, subjectWidth), data];
      return clip(parts.filter(Boolean).join('  '), width);
    });
  }

  private note(): string {
    const { style } = this.dashboard;
    const { isHeld, isPaging, newSinceHeld: fresh, feed } = this.scroller;
    if (isPaging || feed.state === 'searching') return style.yellow('looking back…');
    if (isHeld) return style.yellow(fresh > 0 ? `held, ${formatCount(fresh)} new` : 'held');
    return feed.state === 'live' && !feed.error && !this.session.outage ? style.green('live') : '';
  }

  private whyEmpty(): string[] {
    const { dashboard, session } = this;
    const { style } = dashboard;
    const { error, state, sideEffects, selection, history, notice } = session.feed;
    if (error) return [failureLine(error, style)];
    if (notice && state === 'live') return [style.yellow(explain(notice))];
    if (state === 'on-request') return [escapeTerminal(sideEffects ?? 'The feed has ended.'), '', 'Press R to start.'];
    if (state !== 'live') return [style.dim('Reading…')];
    if (!matchesEverything(selection.patterns) || selection.where || selection.search) {
      const near = selection.patterns.map((pattern) => suggestPattern(pattern, session.typeNames)).find(Boolean);
      return [
        `No event matches yet.${near ? ` Did you mean ${escapeTerminal(near)}?` : ''}`,
        style.dim('/ changes the filter; esc clears it.'),
      ];
    }
    if (!history) return ['Waiting for events. This broker keeps no history to show.'];
    if (dashboard.target.readOnly || !session.broker.writer) return ['No events yet.'];
    const command = dashboard.command('publish', 'Order.created', '--data', '{"total":42}');
    return [
      'No events yet. Press n to publish one, or in another terminal:',
      '',
      style.cyan(command),
      '',
      `To see a whole shop at work: ${style.cyan('evt demo')}`,
    ];
  }
}
