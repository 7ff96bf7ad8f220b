// Which queues are dead-letter queues, and whose.
import { EvtError, quoted } from '../../core/errors.js';
import { compilePatterns } from '../../core/patterns/match.js';
import { noSubscription } from '../../core/subscriptions/find.js';
import type { Binding, Queue, Routes } from './survey.js';

/** The pattern for the types that a binding lets through. A key that no pattern can spell gives a wider one. */
function patternOf({ routing_key: key }: Binding, exchangeType: string | undefined): string {
  if (exchangeType !== 'topic' && exchangeType !== 'direct') return '*';
  const wildcards = new Map(
    exchangeType === 'topic'
      ? [
          ['#', '**'],
          ['*', '+'],
        ]
      : [],
  );
  const names = key.split('.').map((name) => wildcards.get(name) ?? (/^$|^[>$]$|[*[]/.test(name) ? '+' : name));
  return key === '#' ? '*' : names.join('.');
}

export class Topology {
  /** By the queue that failed. */
  private readonly dlqs = new Map<string, Queue[]>();
  /** By dead-letter queue: the queues whose failures it collects. */
  readonly sources = new Map<string, string[]>();
  private readonly inbound = new Map<string, Binding[]>();

  constructor(
    readonly queues: Map<string, Queue>,
    readonly routes: Routes,
    private readonly named: string[],
    delays = new Set<string>(),
  ) {
    for (const binding of [...routes.bindings.values()].flat())
      if (binding.destination_type === 'queue' && !this.inbound.get(binding.destination)?.push(binding))
        this.inbound.set(binding.destination, [binding]);
    for (const name of named) {
      if (!queues.has(name))
        throw new EvtError('not-found', `There is no queue ${quoted(name)}, which the URL names in dlq=`);
      this.sources.set(name, []);
    }
    for (const queue of queues.values()) {
      const ends = this.isEnd(queue) || delays.has(queue.name) ? [] : this.endsOf(queue);
      this.dlqs.set(queue.name, ends);
      for (const { name } of ends) if (!this.sources.get(name)?.push(queue.name)) this.sources.set(name, [queue.name]);
    }
  }

  /** The dead-letter queues that may hold letters of a subscription, or the one of that name, or all. */
  dlqsOf(name: string | undefined): Queue[] {
    if (name === undefined) return [...this.sources.keys()].sort().map((dlq) => this.queues.get(dlq) as Queue);
    const queue = this.queues.get(name);
    if (!queue) throw noSubscription(name, [...this.queues.keys()].sort());
    if (this.sources.has(name)) return [queue];
    return [...new Set([...(this.dlqs.get(name) ?? []), ...this.named.map((dlq) => this.queues.get(dlq) as Queue)])];
  }

  patternsOf(queue: string): string[] {
    const bindings = this.inbound.get(queue) ?? [];
    return [...new Set(bindings.map((binding) => patternOf(binding, this.routes.exchanges.get(binding.source)?.type)))];
  }

  /** Whether publishers feed it, through an exchange that is nobody's dead-letter or alternate exchange. */
  takesTraffic({ name }: Queue): boolean {
    const isFallback = (exchange: string) =>
      [...this.queues.values()].some((queue) => queue.setting('dead-letter-exchange') === exchange) ||
      [...this.routes.exchanges.values()].some((other) => other.setting('alternate-exchange') === exchange);
    return this.inbound.get(name)?.some(({ source }) => !isFallback(source)) ?? false;
  }

  /** The queues that a queue's failures go to first. */
  nextOf(queue: Queue): Queue[] {
    const exchange = queue.setting('dead-letter-exchange');
    if (typeof exchange !== 'string') return [];
    const key = queue.setting('dead-letter-routing-key') as string | undefined;
    const inbound = this.inbound.get(queue.name) ?? [];
    // Without a key of its own a letter keeps the one that it came with, which only direct bindings tell.
    const isDirect = inbound.every(({ source }) => this.routes.exchanges.get(source)?.type === 'direct');
    const arrivals = isDirect ? [queue.name, ...inbound.map(({ routing_key }) => routing_key)] : undefined;
    const keys = key === undefined ? arrivals : [key];
    const names = exchange === '' ? (keys ?? []) : this.reachedFrom(exchange, keys, new Set());
    return [...new Set(names)].flatMap((name) => this.queues.get(name) ?? []);
  }

  /**
   * A queue that dead-letters onwards is a stage of a retry or a delay, and what waits in it is alive. One that only
   * leads back to itself, as under a policy for all queues, is an end.
   */
  private isEnd(queue: Queue): boolean {
    return this.named.includes(queue.name) || this.nextOf(queue).every((next) => next === queue);
  }

  private endsOf(start: Queue): Queue[] {
    const seen = new Set([start]);
    for (const queue of seen)
      if (queue === start || !this.isEnd(queue)) for (const next of this.nextOf(queue)) seen.add(next);
    return [...seen].filter((queue) => queue !== start && this.isEnd(queue));
  }

  private reachedFrom(name: string, keys: string[] | undefined, seen: Set<string>): string[] {
    const exchange = this.routes.exchanges.get(name);
    if (!exchange || seen.has(name)) return [];
    seen.add(name);
    const reached = (this.routes.bindings.get(name) ?? [])
      .filter((binding) => !keys || keys.some(compilePatterns([patternOf(binding, exchange.type)])))
      .flatMap(({ destination, destination_type: kind }) =>
        kind === 'queue' ? [destination] : this.reachedFrom(destination, keys, seen),
      );
    const alternate = exchange.setting('alternate-exchange');
    return reached.length === 0 && typeof alternate === 'string' ? this.reachedFrom(alternate, keys, seen) : reached;
  }
}
