import { EvtError } from '../../../core/errors.js';
import { newId } from '../../../core/events/prepare.js';
import { Turnstile } from '../../../core/time/turnstile.js';
import { sleep } from '../../../core/time/waiting.js';
import type { Message } from '../wire/message.js';
import { type Store, tokenOf } from './layout.js';
import { pack, type Sheet, unpack } from './sheet.js';
import { swap } from './swap.js';
import { bundleExcess } from './waiting.js';

const SHEETS = 'evt.sub.*';
const MOST_BACKOFF_MS = 100;
/** An older sheet for longer than this is not a leader that lags, but a stream that was restored. */
const LAG_MS = 10_000;
/** While a subject's only message is being replaced, a lookup can find neither. It is repeated after this long. */
const REPLACING_MS = 20;

/** The sheet that was read is out of date: something that it names is gone. */
class Outdated extends Error {}

/** One try at changing a sheet. */
export class Draft {
  /** `quiet` wakes nobody, `work` wakes waiting workers, and `definition` wakes watchers too. */
  change: 'none' | 'quiet' | 'work' | 'definition' = 'none';
  /** Messages that nothing names once this commits. */
  readonly spent: number[] = [];
  /** Messages that nothing names unless this commits. */
  readonly staged: number[] = [];

  /** `seq` is of the stored sheet, or 0. */
  constructor(
    private readonly ledger: Ledger,
    public sheet: Sheet | undefined,
    readonly seq: number,
  ) {}

  /** Stores values beside the sheet, and gives their sequence numbers. */
  async setAside(values: object[]): Promise<number[]> {
    const prefix = this.ledger.asidePrefix((this.sheet as Sheet).generation);
    const acks = await this.ledger.store.state.publish(
      values.map((value) => ({ subject: `${prefix}.${newId()}`, body: pack(value) })),
    );
    for (const { seq } of acks) this.staged.push(seq);
    return acks.map(({ seq }) => seq);
  }

  async fetch<Value>(seqs: number[]): Promise<Value[]> {
    const found = await this.ledger.store.state.getAll(seqs.map((seq) => ({ seq })));
    if (found.includes(undefined))
      throw new Outdated(`Stream ${this.ledger.store.state.name} has lost a message of ${this.ledger.name}`);
    return found.map((message) => unpack((message as Message).body));
  }

  /** Revisions come from the stream's sequence, so they grow even when a name is deleted and used again. */
  revise(): void {
    (this.sheet as Sheet).revision = this.seq + 1;
    this.change = 'definition';
  }
}

/** One subscription's sheet. Changes from this process take turns; those of others are met by trying again. */
export class Ledger {
  readonly subject: string;
  readonly bells: { work: string; definition: string };
  private readonly token: string;
  private known: { seq: number; body: Buffer; at: number } | undefined;
  private readonly turns = new Turnstile();

  constructor(
    readonly store: Store,
    readonly name: string,
  ) {
    this.token = tokenOf(name);
    this.subject = `evt.sub.${this.token}`;
    this.bells = { work: `evt.bell.work.${this.token}`, definition: `evt.bell.definition.${this.token}` };
  }

  asidePrefix(generation: number): string {
    return `evt.aside.${this.token}.${generation}`;
  }

  async read(): Promise<Sheet | undefined> {
    return (await this.draft()).sheet;
  }

  /**
   * Runs `edit` on the current sheet, again and again until its change commits or it makes none. So `edit` may have no
   * other effect that is harmful twice.
   */
  change<Result>(edit: (draft: Draft) => Promise<Result> | Result): Promise<Result> {
    return this.turns.run(() => this.commit(edit));
  }

  /** Like `change` for what only looks, without waiting for a turn. It tries a sheet that was just read first. */
  async look<Result>(read: (draft: Draft) => Promise<Result>, fresh?: StoredSheet): Promise<Result> {
    for (let outdatedAt = -1; ; ) {
      const isUsable = fresh && outdatedAt === -1 && fresh.seq >= (this.known?.seq ?? 0);
      const draft = isUsable ? new Draft(this, fresh.sheet, fresh.seq) : await this.draft();
      try {
        return await read(draft);
      } catch (error) {
        if (!(error instanceof Outdated) || draft.seq === outdatedAt) throw lasting(error);
        outdatedAt = draft.seq;
      }
    }
  }

  private async draft(): Promise<Draft> {
    let last = await this.store.state.last(this.subject);
    if (!last && this.known) last = await sleep(REPLACING_MS).then(() => this.store.state.last(this.subject));
    // A leader that has just been elected may be behind what this process has seen.
    if (!last || !this.known || last.seq >= this.known.seq || performance.now() - this.known.at > LAG_MS)
      this.known = last && { seq: last.seq, body: last.body, at: performance.now() };
    const { seq = 0, body } = this.known ?? {};
    return new Draft(this, body?.length ? unpack<Sheet>(body) : undefined, seq);
  }

  private async commit<Result>(edit: (draft: Draft) => Promise<Result> | Result): Promise<Result> {
    const { state, link } = this.store;
    for (let tries = 0, outdatedAt = -1; ; tries++) {
      if (tries > 1) await sleep(Math.random() * Math.min(MOST_BACKOFF_MS, 2 ** tries), link.closed);
      const draft = await this.draft();
      let result: Result;
      try {
        result = await edit(draft);
      } catch (error) {
        if (!(error instanceof Outdated) || draft.seq === outdatedAt) throw lasting(error);
        outdatedAt = draft.seq;
        await state.delete(draft.staged);
        continue;
      }
      if (draft.change === 'none') return result;
      if (draft.sheet) await bundleExcess(draft, draft.sheet);
      const body = draft.sheet ? pack(draft.sheet) : Buffer.alloc(0);
      const seq = await swap(state, this.subject, body, draft.seq);
      if (seq === 'conflict') await state.delete(draft.staged);
      if (typeof seq !== 'number') continue;
      if (seq > (this.known?.seq ?? 0)) this.known = { seq, body, at: performance.now() };
      if (draft.change !== 'quiet') link.tell(this.bells.work);
      if (draft.change === 'definition') link.tell(this.bells.definition);
      // The change stands whether or not this tidying works.
      await state.delete(draft.sheet ? draft.spent : [seq]).catch(() => undefined);
      if (!draft.sheet) this.known = undefined;
      return result;
    }
  }
}

function lasting(error: unknown): unknown {
  if (!(error instanceof Outdated)) return error;
  return new EvtError('failed', error.message, {
    hint: 'Seek the subscription to the position in evt sub show, to deliver again from there.',
  });
}

const MOST_REMEMBERED = 2000;

/** Gives the one ledger of each name. */
export function ledgersOf(store: Store): (name: string) => Ledger {
  const ledgers = new Map<string, Ledger>();
  return (name) => {
    let ledger = ledgers.get(name);
    if (!ledger) {
      // A second ledger of a name is as safe as a second process.
      if (ledgers.size >= MOST_REMEMBERED) ledgers.clear();
      ledger = new Ledger(store, name);
      ledgers.set(name, ledger);
    }
    return ledger;
  };
}

export type Ledgers = ReturnType<typeof ledgersOf>;

interface StoredSheet {
  sheet: Sheet;
  seq: number;
}

/** Every subscription's sheet, expired ones included. */
export async function storedSheets({ state }: Store): Promise<StoredSheet[]> {
  const lookups = (await state.subjects(SHEETS)).map(([subject]) => ({ last_by_subj: subject }));
  const lasts = await state.getAll(lookups);
  const missed = lookups.filter((_, index) => !lasts[index]);
  if (missed.length > 0) lasts.push(...(await sleep(REPLACING_MS).then(() => state.getAll(missed))));
  return lasts.flatMap((last) => (last?.body.length ? [{ sheet: unpack<Sheet>(last.body), seq: last.seq }] : []));
}

export async function allSheets(store: Store): Promise<Sheet[]> {
  return (await storedSheets(store)).map(({ sheet }) => sheet);
}
