import type { Start } from '../../../core/broker/log.js';
import {
  type Definition,
  type SeekPreview,
  type Subscriptions,
  TEMPORARY_LIFE_MS,
} from '../../../core/broker/subscriptions.js';
import { noSubscription } from '../../../core/subscriptions/find.js';
import { epochsAfterChange, lanesOf, placeAfterSeek, placeAt } from '../../../core/subscriptions/place.js';
import { resolveStart } from '../wire/reading.js';
import { type Backlog, measure } from './backlog.js';
import { Describer } from './describe.js';
import type { Store } from './layout.js';
import { allSheets, type Draft, type Ledger, type Ledgers } from './ledger.js';
import { unqueue } from './letters.js';
import { emptyOutbox, fillOutbox } from './outbox.js';
import { stretchesOf, untaken } from './routing.js';
import { isExpired, leasedItems, type Sheet, stateOf } from './sheet.js';
import { waitingBetween } from './waiting.js';

const SWEEP_EVERY_MS = 60_000;

export function natsSubscriptions(store: Store, ledgers: Ledgers): Subscriptions {
  const describer = new Describer(store);
  let sweepAt = 0;

  /** Temporary subscriptions whose process died are removed by whoever next creates one, so they cannot pile up. */
  async function sweep(): Promise<void> {
    if (performance.now() < sweepAt) return;
    sweepAt = performance.now() + SWEEP_EVERY_MS;
    for (const sheet of await allSheets(store))
      if (isExpired(sheet)) await remove(ledgers(sheet.definition.name), isExpired);
  }

  return {
    async list(name) {
      const sheets = name === undefined ? await allSheets(store) : [await ledgers(name).read()];
      return describer.describe(
        sheets.filter((sheet) => sheet !== undefined).filter((sheet) => name !== undefined || !isExpired(sheet)),
      );
    },
    definitions: async () => (await allSheets(store)).flatMap((sheet) => (isExpired(sheet) ? [] : [sheet.definition])),
    async get(name) {
      const sheet = await ledgers(name).read();
      return sheet && stateOf(sheet);
    },
    async put(definition, when) {
      const ledger = ledgers(definition.name);
      if ('revision' in when) return replace(ledger, definition, when.revision);
      if (definition.temporary) await sweep();
      return create(ledger, definition, when.from);
    },
    remove: (name) => remove(ledgers(name), () => true),
    pause: (name, pause) =>
      ledgers(name).change((draft) => {
        sheetOf(draft, name).pause = pause;
        draft.revise();
      }),
    previewSeek: (name, to) => ledgers(name).look((draft) => previewSeek(store, draft, sheetOf(draft, name), to)),
    seek: (name, to, clear) => seek(ledgers(name), to, clear),
  };
}

function sheetOf({ sheet }: Draft, name: string): Sheet {
  if (!sheet) throw noSubscription(name);
  return sheet;
}

/** Never before the oldest event that the log still has. */
async function cursorAt(log: Store['log'], start: Start): Promise<number> {
  const { first_seq, last_seq } = (await log.info()).state;
  return Math.max(first_seq - 1, await resolveStart(log, start, last_seq));
}

async function create(ledger: Ledger, definition: Definition, from: Start): Promise<boolean> {
  const { log, state } = ledger.store;
  const position = await cursorAt(log, from);
  return ledger.change(async (draft) => {
    if (draft.sheet) return false;
    const revision = (await state.head()) + 1;
    const expiresAt = definition.temporary ? Date.now() + TEMPORARY_LIFE_MS : undefined;
    draft.sheet = {
      definition,
      revision,
      expiresAt,
      handled: 0,
      workers: {},
      ...placeAt(position),
      ...nothingUnderWay(revision),
    };
    draft.change = 'definition';
    return true;
  });
}

function nothingUnderWay(
  generation: number,
): Pick<Sheet, 'generation' | 'replayCursor' | 'leases' | 'waiting' | 'bundles'> {
  return { generation, replayCursor: 0, leases: {}, waiting: [], bundles: [] };
}

function replace(ledger: Ledger, definition: Definition, revision: number): Promise<boolean> {
  return ledger.change(async (draft) => {
    const { sheet } = draft;
    if (sheet?.revision !== revision) return false;
    sheet.epochs = epochsAfterChange(sheet, sheet.definition, definition, await ledger.store.log.head());
    sheet.definition = definition;
    draft.revise();
    return true;
  });
}

async function remove(ledger: Ledger, shouldGo: (sheet: Sheet) => boolean): Promise<void> {
  const { store } = ledger;
  const removed = await ledger.change(async (draft) => {
    const { sheet } = draft;
    if (!sheet || !shouldGo(sheet)) return undefined;
    await emptyOutbox(store, draft);
    // Also before it goes, so that a crash cannot leave letters in a queue that no list shows.
    await unqueue(store, ledger.name);
    draft.sheet = undefined;
    draft.change = 'definition';
    return sheet;
  });
  if (!removed) return;
  await unqueue(store, ledger.name);
  await store.state.purge(`${ledger.asidePrefix(removed.generation)}.*`);
}

async function previewSeek({ log }: Store, draft: Draft, sheet: Sheet, start: Start): Promise<SeekPreview> {
  const { state } = await log.info();
  const to = await resolveStart(log, start, state.last_seq);
  const whole = sheet.bundles.filter(({ last }) => last <= to);
  const straddling = { ...sheet, bundles: sheet.bundles.filter(({ last }) => last > to) };
  const voided =
    whole.reduce((sum, { events }) => sum + events, 0) +
    (await waitingBetween(draft, straddling, 0, to)).length +
    leasedItems(sheet).filter(({ position, letter }) => !letter && position <= to).length;
  const history = lanesOf(sheet.cursors).flatMap(({ cursor, levels }) =>
    stretchesOf({ ...sheet, epochs: [] }, levels, { after: to, through: cursor }),
  );
  const [skipped, replayed] = (await measure(log, state, [untaken(sheet, to), history])) as [Backlog, Backlog];
  return {
    to: { after: String(to) },
    skipped: skipped.count + voided,
    replayed: replayed.count,
    exact: skipped.exact && replayed.exact,
  };
}

/** Replays that were under way go back to the start of their queue. */
async function seek(ledger: Ledger, start: Start, clear: string | undefined): Promise<void> {
  const { store } = ledger;
  const to = await cursorAt(store.log, start);
  const voided = await ledger.change(async (draft) => {
    const sheet = sheetOf(draft, ledger.name);
    const { generation } = sheet;
    await emptyOutbox(store, draft);
    draft.revise();
    Object.assign(sheet, placeAfterSeek(sheet, sheet.definition, to), nothingUnderWay(sheet.revision), {
      trimmed: undefined,
    });
    if (clear !== undefined) await fillOutbox(store, draft, [], clear);
    return generation;
  });
  await ledger.change((draft) => emptyOutbox(store, draft));
  await store.state.purge(`${ledger.asidePrefix(voided)}.*`);
}
