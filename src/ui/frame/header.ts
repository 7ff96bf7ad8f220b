import { redactUrl } from '../../core/broker/redact.js';
import { visible } from '../../core/visible.js';
import { clip, fit, widthOf } from '../../views/cells.js';
import { LEVEL_PAINTS } from '../../views/status.js';
import { formatClock, formatCount, formatRate } from '../../views/words.js';
import type { Desk } from '../desk.js';
import type { Series } from '../live/trends.js';
import { sparkline } from './marks.js';

const GAP = '   ';

function vitals(desk: Desk, width: number): string[] {
  const { style } = desk;
  const { status, types, trends } = desk.session;
  void types.value;
  const alerts = status.value?.alerts ?? [];
  const infos = status.last?.subscriptions.map(({ info }) => info) ?? [];
  const figure = (kind: 'pending' | 'dead', series: Series) => {
    const slope = series.slope() ?? 0;
    const level = alerts.find((alert) => alert.kind === kind)?.level;
    const isPartial = infos.some((info) => info[kind] === null) && series.values.length > 0;
    const isBound = kind === 'pending' && infos.some(({ pending, pendingExact }) => pending !== null && !pendingExact);
    const count = style.bold(`${isBound ? '≤' : ''}${formatCount(series.values.at(-1))}${isPartial ? '+?' : ''}`);
    const arrow = slope > 0 ? style.yellow('▲') : slope < 0 ? style.green('▼') : ' ';
    return `${style.dim(kind)} ${level ? style[LEVEL_PAINTS[level]](count) : count} ${arrow}`;
  };
  const rate = trends.rate.values.at(-1);
  const bars = width < 100 ? 6 : width < 160 ? 12 : 30;
  return [
    rate === undefined
      ? ''
      : `${style.bold(formatRate(rate >= 1 ? Math.round(rate) : rate))} ${style.cyan(sparkline(trends.rate.values, bars))}`,
    figure('pending', trends.pending),
    figure('dead', trends.dead),
  ];
}

/** Where, whether it is connected, and the numbers. On a narrow screen the clock and the rate give way first. */
export function headerLines(desk: Desk, width: number): string[] {
  const { style, target, board, options } = desk;
  const state = !board
    ? style.yellow('● connecting')
    : board.session.outage
      ? style.red('● disconnected')
      : style.green(width < 76 ? '●' : '● connected');
  const modes = [target.readOnly && 'read-only', desk.revealed && 'revealed'].filter((mode) => mode !== false);
  const badges = [state, ...modes.map((mode) => style.bold(style.yellow(mode)))].join('  ');
  const figures = [
    ...(board ? vitals(desk, width) : []),
    width < 100 ? '' : style.dim(formatClock(Date.now()).slice(0, 5)),
  ];
  const shown = figures.filter(Boolean);
  const brand = `${style.bold(style.cyan(' evt'))}  `;
  const room = () => width - widthOf(`${brand}  ${badges}${GAP}${shown.join(GAP)} `);
  while (room() < 12 && shown.length > 0) shown.shift();
  const address = visible(board?.session.broker.target ?? redactUrl(target.url));
  const name = target.context === undefined ? undefined : style.bold(visible(target.context));
  const brief =
    name !== undefined || widthOf(address) > room() ? address.replace(/^sqlite:.*\//, 'sqlite:…/') : address;
  const place =
    name === undefined ? style.bold(brief) : room() < widthOf(name) + 16 ? name : `${name}  ${style.dim(brief)}`;
  const right = `${shown.join(GAP)} `;
  const line = fit(`${brand}${clip(place, room())}  ${badges}`, width - widthOf(right)) + right;
  return options.notice ? [line, clip(` ${style.yellow(visible(options.notice))}`, width)] : [line];
}
