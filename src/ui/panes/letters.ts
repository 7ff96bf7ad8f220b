import type { Broker } from '../../core/broker/broker.js';
import type { Letter } from '../../core/broker/dead-letters.js';
import {
  isIncomplete,
  type LeftOut,
  type LetterSelector,
  nothingLeftOut,
  selectLetters,
} from '../../core/dead-letters/select.js';
import { StoredEvent } from '../../core/events/stored-event.js';
import { visible } from '../../core/visible.js';
import { attributeText } from '../../views/event.js';
import { letterLines } from '../../views/letter.js';
import { paintOfType } from '../../views/style.js';
import { formatCount } from '../../views/words.js';
import { approve } from '../actions/approve.js';
import { discard } from '../actions/discard.js';
import { omissionsOf } from '../actions/moving.js';
import { repair } from '../actions/repair.js';
import { replay } from '../actions/replay.js';
import { copy, writeOut } from '../actions/share.js';
import type { Desk } from '../desk.js';
import { working } from '../dialogs/working.js';
import { ageOf } from '../frame/marks.js';
import type { Actions } from '../keys.js';
import type { Sheet } from '../view.js';
import { LONGEST_VALUE } from './event-sheet.js';
import { List } from './list.js';
import { tracePage } from './trace.js';

const LETTERS_A_STEP = 500;
const MOST = { letters: 10_000, bytes: 32 * 1024 * 1024 };

interface Listing {
  letters: Letter[];
  isWhole: boolean;
  leftOut: LeftOut;
}

async function list(broker: Broker, selector: LetterSelector, limit: number, signal: AbortSignal): Promise<Listing> {
  const letters: Letter[] = [];
  const leftOut = nothingLeftOut();
  let bytes = 0;
  for await (const page of selectLetters(
    broker,
    { ...selector, limit: limit + 1 },
    { detail: 'history', leftOut },
    signal,
  )) {
    for (const letter of page) {
      if (letters.length === limit || bytes > MOST.bytes) return { letters, isWhole: false, leftOut };
      letters.push(letter);
      bytes += (letter.json?.length ?? 0) + (letter.message?.length ?? 0);
    }
  }
  return { letters, isWhole: true, leftOut };
}

const events = new WeakMap<Letter, StoredEvent>();

function eventOf(letter: Letter): StoredEvent | undefined {
  if (letter.json !== undefined && !events.has(letter)) events.set(letter, StoredEvent.of(letter.json));
  return events.get(letter);
}

function movesOf(desk: Desk, name: string | undefined, letters: Letter[]): Actions {
  const selector = { name, ids: letters.map(({ id }) => id) };
  const about = { errors: [...new Set(letters.map(({ error }) => error))] };
  return { replay: () => replay(desk, selector, about), discard: () => discard(desk, selector, about) };
}

function letterSheet(desk: Desk, name: string | undefined, listed: () => Letter): Sheet {
  const { session } = desk;
  const { broker } = session;
  const { id } = listed();
  const fresh = session.reading(async () => broker.deadLetters?.get?.(id), { everyMs: 1000 });
  return {
    key: `letter ${id}`,
    title: 'Dead letter',
    lines: () => letterLines((broker.traits.foreign ? undefined : fresh.value) ?? listed(), desk.json, LONGEST_VALUE),
    actions() {
      const letter = fresh.last ?? listed();
      const { json } = letter;
      return {
        ...movesOf(desk, name, [letter]),
        repair: () => repair(desk, name, letter),
        trace: () => desk.open(tracePage(desk, id)),
        ...(json !== undefined && {
          copy: () => copy(desk, 'the event', json),
          write: () => writeOut(desk, id, 'json', [json]),
        }),
      };
    },
  };
}

/** The oldest letters of a group or a subscription. Reaching the last row reads more. */
export async function openLetters(desk: Desk, selector: LetterSelector, label: string): Promise<void> {
  const { session, style } = desk;
  // Keys that are meant for the letters must not reach their group while the broker is being asked.
  const isFree = await working(desk, 'Opening', async () =>
    (await approve(desk, 'list-letters', selector.name)) ? session.listsFreely() : undefined,
  );
  if (isFree === undefined) return;
  let limit = LETTERS_A_STEP;
  let { revision, deadCounts } = session;
  const listing = session.reading(() => list(session.broker, selector, limit, desk.signal), {
    everyMs: isFree ? 5000 : undefined,
    isSignalled: true,
  });
  const attribute = (name: string) => (letter: Letter) => {
    const event = eventOf(letter);
    return (event && attributeText(event, name, desk.json)) ?? '';
  };
  const typeOf = attribute('type');
  const view: List<Letter> = new List<Letter>(desk, {
    title: `Dead letters of ${visible(label)}`,
    note() {
      const { letters = [], isWhole = true, leftOut = nothingLeftOut() } = listing.last ?? {};
      const extent = isWhole ? '' : `the oldest ${formatCount(letters.length)}`;
      return `${isIncomplete(leftOut) ? 'incomplete' : extent}${isFree ? '' : '  R lists again'}`.trim();
    },
    items() {
      if (isFree && revision !== session.revision) listing.expire();
      if (deadCounts !== session.deadCounts) listing.hurry();
      ({ revision, deadCounts } = session);
      return listing.value?.letters;
    },
    error: () => listing.error,
    empty: () => [(listing.last && omissionsOf(listing.last.leftOut)) || 'None is left. Esc goes back.'],
    keyOf: ({ id }) => id,
    columns: [
      { title: 'ID', text: ({ id }) => id, least: 12 },
      { title: 'FAILED', text: ({ failedAt }) => ageOf(failedAt), right: true },
      { title: 'TRIES', text: ({ attempts }) => formatCount(attempts), right: true, from: 90 },
      { title: 'TYPE', text: typeOf, paint: (letter) => paintOfType(style, typeOf(letter)), least: 16 },
      { title: 'SUBJECT', text: attribute('subject'), least: 12, from: 70 },
      { title: 'ERROR', text: ({ error }) => error, paint: () => style.red, least: 20, grows: true },
    ],
    sheet: (current) => letterSheet(desk, selector.name, current),
    canMark: () => true,
    onEnd() {
      if (!isFree || listing.last?.isWhole !== false || listing.last.letters.length < limit) return;
      limit = Math.min(MOST.letters, limit * 2);
      listing.expire();
    },
    actions: (chosen, marked) => ({
      ...(marked.length > 0 && movesOf(desk, selector.name, marked)),
      write:
        chosen &&
        (() =>
          writeOut(
            desk,
            'dead-letters',
            'jsonl',
            view.items.flatMap(({ json }) => json ?? []),
          )),
      refresh: async () => (await approve(desk, 'list-letters', selector.name)) && listing.expire(),
    }),
  });
  desk.open(view);
}
