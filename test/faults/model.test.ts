import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { runReplay } from '../../src/core/dead-letters/move.js';
import { planLetters } from '../../src/core/dead-letters/plan.js';
import { newWorkerInfo } from '../../src/core/delivery/process-identity.js';
import { eventsOf } from '../../src/core/events/stored-event.js';
import { publish } from '../../src/core/publishing/publish.js';
import { pauseSubscription, resumeSubscription } from '../../src/core/subscriptions/change.js';
import { findSubscription } from '../../src/core/subscriptions/find.js';
import { planSeek, runSeek } from '../../src/core/subscriptions/seek.js';
import { event, letters, open, read, subscribe, testSignal } from '../support/broker.js';
import { FULL_BROKERS } from '../support/brokers.js';
import { startProgram } from '../support/cli.js';

const SUBSCRIPTIONS = {
  orders: { patterns: ['Order.*'], wants: ({ type }) => type === 'Order.created' },
  even: { where: 'data.n % 2 = 0', settings: { strategy: 'priority' }, wants: ({ id }) => id % 2 === 0 },
};
const STEPS =
  'publish publish publish claim claim claim settle settle settle settle pause seek replay prune crash'.split(' ');

/** A delivery is an event's id, with an `r` after it when it is a replay. */
const keyOf = (id: string, replay?: boolean) => (replay ? `${id}r` : id);
const sorted = (ids: Iterable<string>) => [...ids].sort();

/** Applies each step to a broker and to a model made of plain lists, and checks that they agree. */
class Comparison {
  log = [];
  published = 0;
  models = Object.entries(SUBSCRIPTIONS).map(([name, { wants }]) => ({
    name,
    wants,
    free: [],
    leases: [],
    dead: new Set<string>(),
    paused: false,
  }));

  constructor(readonly broker) {}

  async publish(_, choice: number) {
    const fresh = Array.from({ length: 1 + (choice % 4) }, (_, n) => ({
      id: String(++this.published),
      type: (choice >> n) % 3 ? 'Order.created' : 'User.created',
    }));
    const results = await publish(
      this.broker,
      fresh.map(({ id, type }) => event(id, { type, priority: ['high', 'normal', 'bulk'][Number(id) % 3] })),
    );
    this.log.push(...fresh.map((each, index) => ({ ...each, position: results[index].position })));
    for (const model of this.models) model.free.push(...fresh.filter(model.wants).map(({ id }) => id));
  }

  async claim(model, choice: number) {
    if (model.paused || model.free.length === 0) return;
    // Each lease belongs to a real process, which a crash kills.
    const holder = startProgram('sleep', ['600']);
    const worker = { ...newWorkerInfo(), pid: holder.child.pid, subscription: model.name, accepts: '' };
    const lease = await this.broker.delivery.claim(worker, { count: 1 + (choice % 3), bytes: 1e6 }, testSignal());
    const keys = eventsOf(lease.lines).map(({ id }, index) => keyOf(id, lease.notes[index]?.replay));
    for (const key of keys) expect(model.free.splice(model.free.indexOf(key), 1)).toEqual([key]);
    model.leases.push({ token: lease.token, holder, open: [...keys.entries()] });
  }

  async settle(model, choice: number) {
    const lease = model.leases[choice % model.leases.length];
    if (!lease) return;
    const [index, key] = lease.open.pop();
    const kind = ['done', 'dead', 'dead', 'retry', 'release'][(choice >> 3) % 5];
    const failures = [{ at: Date.now(), error: 'boom' }];
    const outcome = { index, kind, ...{ dead: { failures }, retry: { failures, afterMs: 0 } }[kind] };
    expect(await this.broker.delivery.settle(lease.token, [outcome])).toBe('ok');
    if (kind === 'dead') model.dead.add(key.replace('r', ''));
    else if (kind !== 'done') model.free.push(key);
    if (lease.open.length === 0) await this.drop(model, lease);
  }

  async crash(model) {
    if (model.leases.length > 0) await this.drop(model, model.leases[0]);
  }

  async drop(model, lease) {
    await lease.holder.stop('SIGKILL');
    model.leases = model.leases.filter((other) => other !== lease);
    model.free.push(...lease.open.map(([, key]) => key));
  }

  async pause(model) {
    model.paused = !model.paused;
    await (model.paused ? pauseSubscription : resumeSubscription)(this.broker, model.name);
  }

  async seek(model, choice: number) {
    const from = choice % (this.log.length + 1);
    await runSeek(
      this.broker,
      await planSeek(this.broker, model.name, from === 0 ? 'beginning' : { after: this.log[from - 1].position }),
    );
    for (const lease of model.leases) {
      expect(await this.broker.delivery.settle(lease.token, [{ index: lease.open[0][0], kind: 'done' }])).toBe('lost');
      await this.drop(model, lease);
    }
    model.free = [
      ...model.free.filter((key) => key.endsWith('r')),
      ...this.log
        .slice(from)
        .filter(model.wants)
        .map(({ id }) => id),
    ];
  }

  async replay(model) {
    const plan = await planLetters(this.broker, { name: model.name }, testSignal());
    expect(await runReplay(this.broker, plan, {}, testSignal())).toMatchObject({ moved: plan.count });
    model.free.push(...model.letters.map((id) => keyOf(id, true)));
    model.dead.clear();
  }

  async prune() {
    await this.broker.maintenance?.prune?.(
      { before: Date.now() + 1, patterns: ['*'], streams: [], dryRun: false },
      testSignal(),
    );
    const kept = (await read(this.broker)).map(({ id }) => id);
    const needed = this.models.flatMap((model) => this.unfinished(model).filter((key) => !key.endsWith('r')));
    expect(needed.filter((id) => !kept.includes(id))).toEqual([]);
    this.log = this.log.filter(({ id }) => kept.includes(id));
  }

  unfinished(model) {
    return [...model.free, ...model.leases.flatMap(({ open }) => open.map(([, key]) => key))];
  }

  async check(model) {
    expect(await findSubscription(this.broker, model.name)).toMatchObject({ pending: this.unfinished(model).length });
    // After a seek, an event and its replay can both fail, which leaves two dead letters with one id.
    model.letters = (await letters(this.broker, { name: model.name })).map(({ json }) => JSON.parse(json).id);
    expect(sorted(new Set(model.letters))).toEqual(sorted(model.dead));
  }

  async finish(model) {
    if (model.paused) await this.pause(model);
    while (this.unfinished(model).length > 0) {
      await this.claim(model, 2);
      await this.settle(model, 0);
    }
    await this.check(model);
  }
}

describe.each(FULL_BROKERS)('%s agrees with a simple model', (_, freshUrl) => {
  it.each([1, 2, 3, 25])('over random steps, seed %i', async (seed) => {
    const broker = await open(await freshUrl());
    for (const [name, { wants: _, ...options }] of Object.entries(SUBSCRIPTIONS)) {
      await subscribe(broker, name, { ...options, settings: { ...options.settings, timeoutMs: 600_000 } });
    }
    const comparison = new Comparison(broker);
    const steps = fc.sample(fc.noBias(fc.tuple(fc.constantFrom(...STEPS), fc.nat(1), fc.nat(9999))), {
      seed,
      numRuns: 250,
    });
    for (const [step, which, choice] of steps) {
      const model = comparison.models[which];
      await comparison.check(model);
      await comparison[step](model, choice);
    }
    for (const model of comparison.models) await comparison.finish(model);
  });
});
