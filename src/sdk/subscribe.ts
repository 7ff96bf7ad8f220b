import { AttemptContext, type HandlerContext } from '../core/delivery/context.js';
import { invalid } from '../core/errors.js';
import { newId } from '../core/events/prepare.js';
import { traceIdOf } from '../core/events/trace-context.js';
import { normalizePatterns } from '../core/patterns/pattern.js';
import type { Duration } from '../core/time/durations.js';
import type { EventName, Events, EventType, IfDeclared, Matching, Named, TypesOf } from './names.js';
import { checkOptions, ON_OPTIONS, type OnOptions, settingsOf, startOf } from './options.js';
import type { Session } from './session.js';
import { LiveSubscription, type Subscription } from './subscription.js';

/** Handles one event. Throwing causes a retry. A returned value is the reply if the event was sent by `request`. */
export type EventHandler<Data = unknown, Type extends string = string> = (
  data: Data,
  context: HandlerContext<Data, Type>,
) => unknown;

export interface SubscriptionOptions<Pattern = Named> extends Omit<OnOptions, 'name'> {
  events: readonly Pattern[];
  /** An alias of `timeout`. */
  handlerTimeout?: Duration;
  /** The number of attempts after the first. */
  retryAttempts?: number;
}

type OneOrMore<Item> = Item | readonly Item[];
type Declared<Pattern extends string> = Named<Pattern> & Named<NoInfer<Matching<Pattern>>>;
type HandlerFor<Pattern> = EventHandler<Events[TypesOf<Pattern>], TypesOf<Pattern>>;
type Known = EventName | EventType;

interface LooseSubscribing {
  on<Data = unknown>(pattern: OneOrMore<Named>, handler: EventHandler<Data>, options?: OnOptions): Subscription;
  subscription<Data = unknown>(name: string, options: SubscriptionOptions, handler: EventHandler<Data>): Subscription;
}

interface CheckedSubscribing {
  on<const Pattern extends string>(
    pattern: OneOrMore<Declared<Pattern>>,
    handler: NoInfer<HandlerFor<Pattern>>,
    options?: OnOptions,
  ): Subscription;
  on<Data = unknown>(
    pattern: OneOrMore<Known>,
    handler: NoInfer<EventHandler<Data>>,
    options?: OnOptions,
  ): Subscription;
  subscription<const Pattern extends string>(
    name: string,
    options: SubscriptionOptions<Declared<Pattern>>,
    handler: NoInfer<HandlerFor<Pattern>>,
  ): Subscription;
}

export type SubscribeMethods = IfDeclared<CheckedSubscribing, LooseSubscribing>;

const MAX_LABEL_LENGTH = 150;

export function subscribeMethods(session: Session): LooseSubscribing {
  /** For each pattern, the numbers already used in generated subscription names, such as the 2 in `shop:Order.*:2`. */
  const labelled = new Map<string, Set<number>>();

  function on(pattern: OneOrMore<Named>, handler: EventHandler<never>, options: OnOptions = {}): Subscription {
    checkOptions(options, ON_OPTIONS, 'on()');
    if (typeof handler !== 'function') throw invalid('on() needs a function as its handler');
    const written = [pattern].flat();
    if (written.length === 0 || written.some((each) => !each))
      throw invalid(`on() needs a pattern, such as $.Order['*']`);
    const patterns = normalizePatterns(written.map(String));
    const { where, source, correlationId, traceId, priority: rank } = options;
    if (rank !== undefined && !Number.isFinite(rank))
      throw invalid('The priority of a handler is a number: higher starts first');
    const shared = {
      patterns,
      where,
      source,
      correlationId,
      traceId: traceId && traceIdOf(traceId),
      from: startOf(options.from),
      layers: { code: settingsOf(options) },
    };

    // A second handler for the same pattern gets a numbered name. Sharing a name would split the events between them.
    const label = patterns
      .join(',')
      .replace(/^-|[\s\p{C}]/gu, '_')
      .slice(0, MAX_LABEL_LENGTH);
    const numbers = labelled.get(label) ?? new Set();
    let number = 1;
    while (numbers.has(number)) number++;
    const unique = newId().slice(0, 8);
    const declare = () => {
      if (options.name !== undefined) return { ...shared, name: options.name };
      if (session.service === undefined) return { ...shared, name: `${label}~${unique}`, temporary: true };
      return { ...shared, name: `${session.service}:${label}${number === 1 ? '' : `:${number}`}` };
    };
    const subscription = new LiveSubscription(session, {
      declare,
      rank,
      includeErased: options.includeErased,
      handlerFor: (name) => (attempt) =>
        handler(attempt.stored.data as never, new AttemptContext(attempt, name) as never),
    });
    if (options.name === undefined) {
      labelled.set(label, numbers.add(number));
      void subscription.ended.then(() => numbers.delete(number) && numbers.size === 0 && labelled.delete(label));
    }
    return subscription;
  }

  function subscription(name: string, given: SubscriptionOptions, handler: EventHandler<never>): Subscription {
    checkOptions(
      given,
      ['events', 'handlerTimeout', 'retryAttempts', ...ON_OPTIONS.filter((option) => option !== 'name')],
      'subscription()',
    );
    const { events = [], handlerTimeout, retryAttempts, ...options } = given;
    if (retryAttempts !== undefined && !(Number.isInteger(retryAttempts) && retryAttempts >= 0))
      throw invalid('retryAttempts is a whole number, 0 or more');
    const maxAttempts = retryAttempts === undefined ? options.maxAttempts : retryAttempts + 1;
    return on(events, handler, { ...options, name, timeout: handlerTimeout ?? options.timeout, maxAttempts });
  }

  return { on, subscription };
}
