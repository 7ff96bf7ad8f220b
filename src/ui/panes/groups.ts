import { type Grouping, groupLetters, type LetterGroup } from '../../core/dead-letters/groups.js';
import { isIncomplete, type LetterSelector } from '../../core/dead-letters/select.js';
import type { Status } from '../../core/operations/status.js';
import { visible } from '../../core/visible.js';
import { wrap } from '../../views/cells.js';
import { counted, formatCount, formatMoment } from '../../views/words.js';
import { approve } from '../actions/approve.js';
import { discard } from '../actions/discard.js';
import { omissionsOf } from '../actions/moving.js';
import { replay } from '../actions/replay.js';
import type { Desk } from '../desk.js';
import { working } from '../dialogs/working.js';
import { ageOf } from '../frame/marks.js';
import type { Actions } from '../keys.js';
import type { Session } from '../live/session.js';
import type { Sheet } from '../view.js';
import { factLines } from './facts.js';
import { openLetters } from './letters.js';
import { List } from './list.js';

/** A pane's empty text is not wrapped, and the narrowest pane has room for this many cells. */
const OMISSIONS_WIDTH = 50;

/** A group, or all of one subscription's letters for as long as they have not been listed. */
type Pile = LetterGroup | { id?: undefined; subscription: string; error: string; count: number | null; lastAt: null };

function pilesOf(status: Status): Pile[] {
  const infos = status.subscriptions.map(({ info }) => info).filter(({ dead, uncounted }) => dead !== 0 || uncounted);
  const error = 'not listed yet: R finds the causes';
  return infos.map(({ name, dead }) => ({ subscription: name, error, count: dead, lastAt: null }));
}

function selectorOf(piles: Pile[]): LetterSelector {
  const names = new Set(piles.map(({ subscription }) => subscription));
  const groups = piles.flatMap(({ id }) => id ?? []);
  return { name: names.size === 1 ? [...names][0] : undefined, groups: groups.length > 0 ? groups : undefined };
}

function movesOf(desk: Desk, piles: Pile[]): Actions {
  const errors = piles.flatMap(({ id, error }) => (id ? [error] : []));
  const about = { errors, lastAt: Math.max(...piles.map(({ lastAt }) => lastAt ?? 0)) };
  return {
    replay: () => replay(desk, selectorOf(piles), about),
    discard: () => discard(desk, selectorOf(piles), about),
  };
}

function pileSheet(desk: Desk, current: () => Pile): Sheet {
  const { style } = desk;
  const when = (time: number) => `${formatMoment(time)}, ${ageOf(time)} ago`;
  return {
    key: `group ${current().id ?? current().subscription}`,
    title: 'Group',
    *lines(width) {
      const pile = current();
      const group = pile.id === undefined ? undefined : pile;
      if (group) yield* [style.red(visible(group.error)), ''];
      yield* factLines(
        [
          ['Letters', formatCount(pile.count)],
          ['From', visible(pile.subscription)],
          ['First', group && when(group.firstAt)],
          ['Last', group && when(group.lastAt)],
          ['Group', group?.id],
          ['Newest', group && visible(`${group.sampleId}: ${group.sampleError}`)],
        ],
        width,
        style,
      );
    },
    actions: () => movesOf(desk, [current()]),
  };
}

export function groupsPane(desk: Desk, session: Session): List<Pile> {
  const { grouping, status, broker } = session;
  const { style } = desk;
  /** What the operator asked to have listed, where that is never done on a timer. */
  let requested: { grouping: Grouping; at: number; counts: string; revision: number } | undefined;
  let unlisted: { of: Status; piles: Pile[] } | undefined;
  const counts = () =>
    unlisted?.piles
      .map(({ subscription, count }) => `${subscription} ${count}`)
      .sort()
      .join() ?? '';
  const current = (): Grouping | undefined => {
    const read = grouping.value;
    if (read !== 'on-request') return read;
    if (status.last && unlisted?.of !== status.last) unlisted = { of: status.last, piles: pilesOf(status.last) };
    // It stays while others fail, so that it can be read during an incident, but not once the operator has moved letters.
    const isUntouched = requested?.revision === session.revision && requested.grouping.total > 0;
    return isUntouched || requested?.counts === counts() ? requested?.grouping : undefined;
  };
  const request = async () => {
    if (!(await approve(desk, 'list-letters'))) return;
    const found = await working(desk, 'Listing dead letters', (signal) => groupLetters(broker, {}, signal));
    if (found?.leftOut.omissions.length) desk.message.say(omissionsOf(found.leftOut), 'yellow');
    if (found) requested = { grouping: found, at: Date.now(), counts: counts(), revision: session.revision };
  };
  const open = (pile: Pile) =>
    openLetters(desk, selectorOf([pile]), pile.id ? `${pile.subscription}: ${pile.error}` : pile.subscription);
  return new List<Pile>(desk, {
    title: 'Dead letters',
    note() {
      const found = current();
      if (!found) return undefined;
      return [
        found.total > 0 && `${formatCount(found.total)} in ${counted(found.groups.length, 'group')}`,
        found.leftOut.expired > 0 && `${formatCount(found.leftOut.expired)} expired`,
        isIncomplete(found.leftOut) && 'incomplete',
        found === requested?.grouping &&
          (requested.counts === counts() ? `listed ${ageOf(requested.at)} ago` : 'out of date: R'),
      ]
        .filter(Boolean)
        .join(', ');
    },
    items: () => current()?.groups ?? (grouping.last === 'on-request' ? (unlisted?.piles ?? []) : undefined),
    error: () => grouping.error,
    empty() {
      const found = current();
      if (!found) return ['They are listed only on request here: press 2, then R.'];
      if (found.leftOut.omissions.length > 0) return [...wrap(omissionsOf(found.leftOut), OMISSIONS_WIDTH)];
      const expired = `Only expired ones: ${style.cyan(desk.command('dlq', 'list', '--expired'))}`;
      return [found.leftOut.expired > 0 ? expired : style.dim('None. An event that fails every attempt ends up here.')];
    },
    keyOf: ({ id, subscription }) => id ?? subscription,
    columns: [
      { title: 'COUNT', text: ({ count }) => formatCount(count), paint: () => style.red, right: true },
      {
        title: 'ERROR',
        text: ({ error }) => error,
        paint: ({ id }) => (id ? undefined : style.dim),
        least: 20,
        grows: true,
      },
      { title: 'FROM', text: ({ subscription }) => subscription, paint: () => style.bold, least: 12 },
      { title: 'FIRST', text: (pile) => ageOf(pile.id === undefined ? null : pile.firstAt), right: true, from: 80 },
      { title: 'LAST', text: ({ lastAt }) => ageOf(lastAt), right: true },
    ],
    sheet: (pile) => pileSheet(desk, pile),
    canMark: ({ id }) => id !== undefined,
    actions: (chosen, marked) => ({
      ...(marked.length > 0 && movesOf(desk, marked)),
      ...(grouping.last === 'on-request' && { refresh: request }),
      open: chosen && (() => open(chosen)),
    }),
  });
}
