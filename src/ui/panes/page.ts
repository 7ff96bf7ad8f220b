import { unpainted, wrap } from '../../views/cells.js';
import { formatCount } from '../../views/words.js';
import { askSearch } from '../actions/search.js';
import { copy, writeOut } from '../actions/share.js';
import type { Desk } from '../desk.js';
import type { Actions } from '../keys.js';
import type { Drawing, Sheet, Size, View } from '../view.js';
import { moves } from './moves.js';
import { remarkLines } from './remark.js';

const MOST_LINES = 10_000;
const UNWRAPPED = 100_000;

/** Scrolls through a sheet. */
export class Page implements View {
  private key: string | undefined;
  private top = 0;
  private size: Size = { width: 80, height: 1 };
  private search = '';
  private foundAt = -1;

  constructor(
    private readonly desk: Desk,
    readonly sheet: () => Sheet | undefined,
  ) {}

  draw({ width, height }: Size): Drawing {
    const { style } = this.desk;
    const sheet = this.sheet();
    if (!sheet) return { title: 'Detail', lines: remarkLines([style.dim('Nothing is chosen.')], width) };
    if (sheet.key !== this.key) Object.assign(this, { key: sheet.key, top: 0, foundAt: -1 });
    const foot = this.footOf(sheet, width, height);
    const room = height - foot.length;
    this.size = { width: width - 2, height: room };
    const lines = this.read(sheet, this.top + room + 1);
    this.top = Math.max(0, Math.min(this.top, lines.length - room));
    const shown = Array.from({ length: room }, (_, row) => {
      const line = lines[this.top + row] ?? '';
      return this.top + row === this.foundAt ? `>${style.inverse(unpainted(line))}` : ` ${line}`;
    });
    const more = [this.top > 0 && `▲ ${formatCount(this.top)}`, lines.length > this.top + room && '▼ more'];
    return { title: sheet.title, note: style.dim(more.filter(Boolean).join('  ')), lines: [...shown, ...foot] };
  }

  actions(): Actions {
    const { desk } = this;
    const sheet = this.sheet();
    if (!sheet) return {};
    const text = () => [...sheet.lines(UNWRAPPED), ...(sheet.foot?.() ?? [])].map(unpainted);
    const step = (by: number) => {
      const last = this.read(sheet, this.top + by + this.size.height).length - this.size.height;
      this.top = Math.max(0, Math.min(this.top + by, last));
    };
    return {
      ...moves(step, this.size.height),
      search: () => this.find(sheet),
      copy: () => copy(desk, 'the text', text().join('\n')),
      write: () => writeOut(desk, unpainted(sheet.title), 'txt', text()),
      ...sheet.actions?.(),
    };
  }

  private footOf(sheet: Sheet, width: number, height: number): string[] {
    const { style } = this.desk;
    const all = sheet.foot?.() ?? [];
    const most = Math.max(1, Math.floor(height / 2) - 1);
    const shown =
      all.length > most
        ? [...all.slice(0, most - 1), style.dim(`and ${all.length - most + 1} more; t lists all`)]
        : all;
    return all.length === 0 || height < 5 ? [] : [style.dim('─'.repeat(width)), ...shown.map((line) => ` ${line}`)];
  }

  /** The first so many lines on the screen. */
  private read(sheet: Sheet, count: number): string[] {
    const { width } = this.size;
    const lines: string[] = [];
    for (const whole of sheet.lines(width)) {
      for (const line of wrap(whole, width, unpainted(whole.slice(0, 200)).search(/\S|$/) + 2)) {
        if (lines.length >= count) return lines;
        if (lines.length >= MOST_LINES) return [...lines, this.desk.style.yellow('There is more: w writes all of it.')];
        lines.push(line);
      }
    }
    return lines;
  }

  /** The same text again finds the next line that holds it. */
  private async find(sheet: Sheet): Promise<void> {
    this.search = (await askSearch(this.desk, this.search)) ?? '';
    const text = this.search.toLowerCase();
    const lines = text ? this.read(sheet, MOST_LINES) : [];
    const hits = lines.flatMap((line, row) => (unpainted(line).toLowerCase().includes(text) ? [row] : []));
    this.foundAt = hits.find((row) => row > this.foundAt) ?? hits[0] ?? -1;
    if (this.foundAt !== -1) this.top = Math.max(0, this.foundAt - 2);
    else if (text) this.desk.message.say(`"${this.search}" is not here`, 'yellow');
  }
}
