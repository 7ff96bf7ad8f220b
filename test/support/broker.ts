import { onTestFinished } from 'vitest';
import { openBroker } from '../../src/brokers/open.js';
import type { Broker } from '../../src/core/broker/broker.js';
import { selectLetters } from '../../src/core/dead-letters/select.js';
import { PermanentError } from '../../src/core/delivery/failures.js';
import { Worker } from '../../src/core/delivery/worker.js';
import { buildEvent } from '../../src/core/events/build.js';
import { eventsOf } from '../../src/core/events/stored-event.js';
import { publish } from '../../src/core/publishing/publish.js';
import { tail } from '../../src/core/reading/tail.js';
import { createSubscription } from '../../src/core/subscriptions/change.js';
import { findSubscription } from '../../src/core/subscriptions/find.js';
import { poll } from '../../src/core/time/waiting.js';

/** Opens `url`, or by default the store that this test's commands use. The broker is closed when the test ends. */
export async function open(url?: string, options = {}) {
  const broker = await openBroker({ url, ...options });
  onTestFinished(() => broker.close());
  return broker;
}

/** Returns a signal that aborts when the test ends. */
export function testSignal() {
  const controller = new AbortController();
  onTestFinished(() => controller.abort());
  return controller.signal;
}

export function event(id: string | number, { type = 'Order.created', data = { n: id } as unknown, ...draft } = {}) {
  return buildEvent({ id: String(id), type, payload: { json: JSON.stringify(data) }, ...draft });
}

export function idsTo(count: number) {
  return Array.from({ length: count }, (_, index) => String(index + 1));
}

export async function fill(broker: Broker, count: number, draft = {}) {
  const ids = idsTo(count);
  for (let at = 0; at < count; at += 2000)
    await publish(
      broker,
      ids.slice(at, at + 2000).map((id) => event(id, draft)),
    );
}

export function subscribe(broker: Broker, name: string, { patterns = ['*'], settings = {}, ...rest } = {}) {
  return createSubscription(broker, { name, patterns, layers: { operator: settings }, ...rest });
}

/** Reads history, with each event's meta. */
export async function read(broker: Broker, options = {}) {
  const found = [];
  for await (const page of await tail(broker, { follow: false, meta: true, ...options }, testSignal())) {
    for (const [index, stored] of eventsOf(page.lines).entries())
      found.push({ id: stored.id, json: stored.json, ...page.meta?.[index] });
  }
  return found;
}

export async function readIds(broker: Broker, options = {}) {
  return (await read(broker, options)).map(({ id }) => id);
}

/** Starts a worker that records the id of each event it attempts, and stops when the test ends. */
export async function work(broker: Broker, name: string, handler = (_attempt): unknown => undefined, options = {}) {
  const seen: string[] = [];
  const noting = (attempt) => {
    seen.push(attempt.stored.id);
    return handler(attempt);
  };
  const worker = await Worker.start(broker, { name, handler: noting, ...options });
  worker.ended.catch(() => undefined);
  onTestFinished(() => worker.stop({ now: true }).catch(() => undefined));
  return { worker, seen };
}

export async function drained(broker: Broker, name: string) {
  await poll(async () => (await findSubscription(broker, name)).pending === 0 || undefined, testSignal());
}

/** Dead-letters every pending event of the subscription. */
export async function failPending(broker: Broker, name: string, errorOf = (_attempt) => 'boom') {
  const { worker } = await work(broker, name, (attempt) => {
    throw new PermanentError(errorOf(attempt));
  });
  await drained(broker, name);
  await worker.stop();
}

export async function letters(broker: Broker, selector = {}) {
  const found = [];
  for await (const page of selectLetters(broker, selector, { detail: 'history' }, testSignal())) found.push(...page);
  return found;
}

/** Returns a promise, and the function with which the test resolves it. */
export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}
