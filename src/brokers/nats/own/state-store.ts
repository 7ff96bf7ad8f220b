import { EvtError } from '../../../core/errors.js';
import { newId } from '../../../core/events/prepare.js';
import { Semaphore } from '../../../core/time/semaphore.js';
import { sleep } from '../../../core/time/waiting.js';
import type { Message } from '../wire/message.js';
import { compareAndSet } from './compare-and-set.js';
import { type Store, tokenOf } from './layout.js';
import { pack, type StoredState, unpack } from './subscription-state.js';
import { bundleExcess } from './waiting-items.js';

const SHEETS = 'evt.sub.*';
const MOST_BACKOFF_MS = 100;
/** An older sheet for longer than this is not a leader that lags, but a stream that was restored. */
const LAG_MS = 10_000;
/** While a subject's only message is being replaced, a lookup can find neither. It is repeated after this long. */
const REPLACING_MS = 20;

/** The sheet that was read is out of date: something that it names is gone. */
class OutdatedState extends Error {}

/** One try at changing a sheet. */
export class StateChange {
  /** `quiet` wakes nobody, `work` wakes waiting workers, and `definition` wakes watchers too. */
  change: 'none' | 'quiet' | 'work' | 'definition' = 'none';
  /** Messages that nothing names once this commits. */
  readonly obsolete: number[] = [];
  /** Messages that nothing names unless this commits. */
  readonly staged: number[] = [];

  /** `seq` is of the stored sheet, or 0. */
  constructor(
    private readonly stateStore: StateStore,
    public subState: StoredState | undefined,
    readonly seq: number,
  ) {}

  /** Stores values beside the sheet, and gives their sequence numbers. */
  async storeParts(values: object[]): Promise<number[]> {
    const prefix = this.stateStore.partPrefix((this.subState as StoredState).generation);
    const acks = await this.stateStore.store.state.publish(
      values.map((value) => ({ subject: `${prefix}.${newId()}`, body: pack(value) })),
    );
    for (const { seq } of acks) this.staged.push(seq);
    return acks.map(({ seq }) => seq);
  }

  async fetchParts<Value>(seqs: number[]): Promise<Value[]> {
    const found = await this.stateStore.store.state.getAll(seqs.map((seq) => ({ seq })));
    if (found.includes(undefined))
      throw new OutdatedState(
        `Stream ${this.stateStore.store.state.name} has lost a message of ${this.stateStore.name}`,
      );
    return found.map((message) => unpack((message as Message).body));
  }

  /** Revisions come from the stream's sequence, so they grow even when a name is deleted and used again. */
  revise(): void {
    (this.subState as StoredState).revision = this.seq + 1;
    this.change = 'definition';
  }
}

/** One subscription's sheet. Changes from this process take turns; those of others are met by trying again. */
export class StateStore {
  readonly subject: string;
  readonly wakeupSubjects: { work: string; definition: string };
  private readonly token: string;
  private known: { seq: number; body: Buffer; at: number } | undefined;
  private readonly turns = new Semaphore();

  constructor(
    readonly store: Store,
    readonly name: string,
  ) {
    this.token = tokenOf(name);
    this.subject = `evt.sub.${this.token}`;
    this.wakeupSubjects = { work: `evt.bell.work.${this.token}`, definition: `evt.bell.definition.${this.token}` };
  }

  partPrefix(generation: number): string {
    return `evt.aside.${this.token}.${generation}`;
  }

  async read(): Promise<StoredState | undefined> {
    return (await this.draft()).subState;
  }

  /**
   * Runs `edit` on the current sheet, again and again until its change commits or it makes none. So `edit` may have no
   * other effect that is harmful twice.
   */
  change<Result>(edit: (draft: StateChange) => Promise<Result> | Result): Promise<Result> {
    return this.turns.run(() => this.commit(edit));
  }

  /** Like `change` for what only looks, without waiting for a turn. It tries a sheet that was just read first. */
  async inspect<Result>(read: (draft: StateChange) => Promise<Result>, fresh?: StateVersion): Promise<Result> {
    for (let outdatedAt = -1; ; ) {
      const isUsable = fresh && outdatedAt === -1 && fresh.seq >= (this.known?.seq ?? 0);
      const draft = isUsable ? new StateChange(this, fresh.subState, fresh.seq) : await this.draft();
      try {
        return await read(draft);
      } catch (error) {
        if (!(error instanceof OutdatedState) || draft.seq === outdatedAt) throw lasting(error);
        outdatedAt = draft.seq;
      }
    }
  }

  private async draft(): Promise<StateChange> {
    let last = await this.store.state.last(this.subject);
    if (!last && this.known) last = await sleep(REPLACING_MS).then(() => this.store.state.last(this.subject));
    // A leader that has just been elected may be behind what this process has seen.
    if (!last || !this.known || last.seq >= this.known.seq || performance.now() - this.known.at > LAG_MS)
      this.known = last && { seq: last.seq, body: last.body, at: performance.now() };
    const { seq = 0, body } = this.known ?? {};
    return new StateChange(this, body?.length ? unpack<StoredState>(body) : undefined, seq);
  }

  private async commit<Result>(edit: (draft: StateChange) => Promise<Result> | Result): Promise<Result> {
    const { state, client } = this.store;
    for (let tries = 0, outdatedAt = -1; ; tries++) {
      if (tries > 1) await sleep(Math.random() * Math.min(MOST_BACKOFF_MS, 2 ** tries), client.closed);
      const draft = await this.draft();
      let result: Result;
      try {
        result = await edit(draft);
      } catch (error) {
        if (!(error instanceof OutdatedState) || draft.seq === outdatedAt) throw lasting(error);
        outdatedAt = draft.seq;
        await state.delete(draft.staged);
        continue;
      }
      if (draft.change === 'none') return result;
      if (draft.subState) await bundleExcess(draft, draft.subState);
      const body = draft.subState ? pack(draft.subState) : Buffer.alloc(0);
      const seq = await compareAndSet(state, this.subject, body, draft.seq);
      if (seq === 'conflict') await state.delete(draft.staged);
      if (typeof seq !== 'number') continue;
      if (seq > (this.known?.seq ?? 0)) this.known = { seq, body, at: performance.now() };
      if (draft.change !== 'quiet') client.publish(this.wakeupSubjects.work);
      if (draft.change === 'definition') client.publish(this.wakeupSubjects.definition);
      // The change stands whether or not this tidying works.
      await state.delete(draft.subState ? draft.obsolete : [seq]).catch(() => undefined);
      if (!draft.subState) this.known = undefined;
      return result;
    }
  }
}

function lasting(error: unknown): unknown {
  if (!(error instanceof OutdatedState)) return error;
  return new EvtError('failed', error.message, {
    hint: 'Seek the subscription to the position in evt sub show, to deliver again from there.',
  });
}

const MOST_REMEMBERED = 2000;

/** Gives the one ledger of each name. */
export function stateStoresOf(store: Store): (name: string) => StateStore {
  const stateStores = new Map<string, StateStore>();
  return (name) => {
    let stateStore = stateStores.get(name);
    if (!stateStore) {
      // A second ledger of a name is as safe as a second process.
      if (stateStores.size >= MOST_REMEMBERED) stateStores.clear();
      stateStore = new StateStore(store, name);
      stateStores.set(name, stateStore);
    }
    return stateStore;
  };
}

export type StateStores = ReturnType<typeof stateStoresOf>;

interface StateVersion {
  subState: StoredState;
  seq: number;
}

/** Every subscription's sheet, expired ones included. */
export async function readStateVersions({ state }: Store): Promise<StateVersion[]> {
  const lookups = (await state.subjects(SHEETS)).map(([subject]) => ({ last_by_subj: subject }));
  const lasts = await state.getAll(lookups);
  const missed = lookups.filter((_, index) => !lasts[index]);
  if (missed.length > 0) lasts.push(...(await sleep(REPLACING_MS).then(() => state.getAll(missed))));
  return lasts.flatMap((last) =>
    last?.body.length ? [{ subState: unpack<StoredState>(last.body), seq: last.seq }] : [],
  );
}

export async function readAllStates(store: Store): Promise<StoredState[]> {
  return (await readStateVersions(store)).map(({ subState }) => subState);
}
