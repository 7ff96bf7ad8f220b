// Finds the durable subscription of a handler that has no name. The names are numbered, as in `shop:Order.*:2`, but a
// number follows its handler, so that adding or moving a handler never hands it another's backlog and dead letters.
import { createHash } from 'node:crypto';
import type { Broker } from '../core/broker/broker.js';
import type { Definition, HandlerIdentity } from '../core/broker/subscriptions.js';
import { type EvtError, invalid, quoted } from '../core/errors.js';

/** Minifiers give functions names of up to this length, which differ from one build to the next. */
const MINIFIED_LENGTH = 3;

/** A running handler that has no name of its own. */
export interface UnnamedHandler {
  /** Handlers with the same label have the same patterns or schedule. */
  label: string;
  /** Returns the name without its number. It depends on `service`, which may be set after the handler is added. */
  baseName(): string;
  hash: string;
  functionName: string;
  /** The handler's subscription once it is known, or the reason why it cannot be known. */
  outcome?: { name: string; handler: HandlerIdentity } | { error: EvtError };
}

/** `filters` holds the handler's options that narrow its events. */
export function unnamedHandler(
  label: string,
  baseName: () => string,
  handler: { name: string },
  filters?: unknown,
): UnnamedHandler {
  const code = `${String(handler).replace(/\s/g, '')}\n${JSON.stringify(filters)}`;
  const hash = createHash('sha256').update(code).digest('hex').slice(0, 16);
  return { label, baseName, hash, functionName: handler.name.length > MINIFIED_LENGTH ? handler.name : '' };
}

/** A handler that has yet to be paired with a subscription. */
interface Seeker {
  unnamed: UnnamedHandler;
  identity: HandlerIdentity;
}

function numbered(base: string, index: number): string {
  return index === 0 ? base : `${base}:${index + 1}`;
}

function indexOf(base: string, name: string): number | undefined {
  const index = name === base ? 0 : Number(name.slice(base.length + 1)) - 1;
  return Number.isInteger(index) && index >= 0 && numbered(base, index) === name ? index : undefined;
}

/** Each function gives a key that identifies a handler if only one handler and one subscription have that key. */
const KEYS: ((identity: HandlerIdentity) => string)[] = [
  ({ hash, functionName }) => `${hash} ${functionName}`,
  ({ hash }) => hash,
  ({ functionName }) => functionName,
];

/** Pairs handlers with the stored subscriptions that are theirs. Subscriptions that get no handler stay in `free`. */
function pair(base: string, seekers: Seeker[], free: Set<Definition>): Map<Seeker, Definition> {
  const pairs = new Map<Seeker, Definition>();
  const unpaired = () => seekers.filter((seeker) => !pairs.has(seeker));
  const take = (seeker: Seeker, fits: (stored: Definition) => boolean) => {
    const [stored, another] = [...free].filter(fits);
    if (stored && !another && free.delete(stored)) pairs.set(seeker, stored);
  };
  for (const keyOf of KEYS) {
    const keyed = unpaired().map((seeker) => ({ seeker, key: keyOf(seeker.identity) }));
    for (const { seeker, key } of keyed) {
      if (key !== '' && keyed.every((other) => other.seeker === seeker || other.key !== key))
        take(seeker, ({ handler }) => handler !== undefined && keyOf(handler) === key);
    }
  }

  // The order of the calls is trusted only while the program has as many handlers as before, in the same places.
  const isInPlace = ({ identity }: Seeker, { handler }: Definition) =>
    handler?.index === identity.index && handler.count === identity.count;
  for (const seeker of unpaired())
    take(seeker, (stored) => stored.handler?.hash === seeker.identity.hash && isInPlace(seeker, stored));
  const [edited, another] = unpaired();
  if (edited && !another && [...pairs].every(([seeker, stored]) => isInPlace(seeker, stored))) {
    const { functionName } = edited.identity;
    const isOther = ({ handler }: Definition) =>
      functionName !== '' && ![functionName, ''].includes(handler?.functionName ?? '');
    take(edited, (stored) => isInPlace(edited, stored) && !isOther(stored));
  }

  // A subscription from evt.yaml or from version 0.1.0 records no handler, so only its number can identify it.
  const unrecorded = [...free].filter(({ handler, layers }) => !handler && layers.code).length;
  if (unrecorded === 0 || unpaired().length <= unrecorded) {
    for (const seeker of unpaired())
      take(seeker, ({ handler, name }) => !handler && name === numbered(base, seeker.identity.index));
  }
  return pairs;
}

function ambiguity(base: string, { functionName, index }: HandlerIdentity, stored: Definition[]): EvtError {
  const names = stored.map(({ name }) => quoted(name)).join(' or ');
  return invalid(
    `Cannot tell whether handler ${functionName || index + 1} of ${base} is new, or is the handler of ${names}. ` +
      'Give it the option name: that name to keep its backlog and dead letters, or a new name to start afresh',
    'If the old handler is gone for good, delete its subscription: evt sub delete',
  );
}

/** The generated names of one client. */
export class GeneratedNames {
  private readonly groups = new Map<string, Set<UnnamedHandler>>();
  /** Handlers that start together share one listing of the subscriptions. */
  private listing: Promise<Definition[]> | undefined;

  constructor(private readonly isGiven: (name: string) => boolean) {}

  add(unnamed: UnnamedHandler): void {
    this.groups.set(unnamed.label, (this.groups.get(unnamed.label) ?? new Set<UnnamedHandler>()).add(unnamed));
  }

  remove(unnamed: UnnamedHandler): void {
    const group = this.groups.get(unnamed.label);
    if (group?.delete(unnamed) && group.size === 0) this.groups.delete(unnamed.label);
  }

  /** Returns the name that the handler would get in an empty store, which stands in until `resolve` has run. */
  expected(unnamed: UnnamedHandler): string {
    return numbered(unnamed.baseName(), this.numberedWith(unnamed).indexOf(unnamed));
  }

  /** Returns the handler's subscription name and the identity to store in it. Throws rather than guess. */
  async resolve(broker: Broker, unnamed: UnnamedHandler) {
    this.listing ??= Promise.resolve(broker.subscriptions?.definitions?.() ?? []).finally(() => {
      this.listing = undefined;
    });
    const definitions = await this.listing;
    if (!unnamed.outcome) this.assign(unnamed.baseName(), this.numberedWith(unnamed), definitions);
    const { outcome } = unnamed as Required<UnnamedHandler>;
    if ('error' in outcome) throw outcome.error;
    return outcome;
  }

  private numberedWith({ label, baseName }: UnnamedHandler): UnnamedHandler[] {
    return [...(this.groups.get(label) ?? [])].filter((other) => other.baseName() === baseName());
  }

  private assign(base: string, group: UnnamedHandler[], definitions: Definition[]): void {
    const taken = new Set(group.flatMap(({ outcome }) => (outcome && 'name' in outcome ? outcome.name : [])));
    const stored = definitions.filter(({ name }) => indexOf(base, name) !== undefined);
    const free = new Set(stored.filter(({ name }) => !taken.has(name) && !this.isGiven(name)));
    const seekers = group.flatMap((unnamed, index) => {
      const { hash, functionName, outcome } = unnamed;
      return outcome ? [] : { unnamed, identity: { hash, functionName, index, count: group.length } };
    });
    const pairs = pair(base, seekers, free);
    const abandoned = [...free].filter(({ layers }) => layers.code);
    for (const { name } of stored) taken.add(name);
    for (const seeker of seekers) {
      const { unnamed, identity } = seeker;
      let name = pairs.get(seeker)?.name;
      if (name === undefined && abandoned.length > 0) {
        unnamed.outcome = { error: ambiguity(base, identity, abandoned) };
        continue;
      }
      for (let index = 0; name === undefined; index++)
        if (!taken.has(numbered(base, index)) && !this.isGiven(numbered(base, index))) name = numbered(base, index);
      taken.add(name);
      unnamed.outcome = { name, handler: identity };
    }
  }
}
