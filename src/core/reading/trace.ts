import type { Broker } from '../broker/broker.js';
import type { Position } from '../broker/log.js';
import type { DeliveryStatus, FoundEvent, IndexedAttribute, Tracking } from '../broker/tracking.js';
import { EvtError, quoted } from '../errors.js';
import { eventsOf, StoredEvent } from '../events/stored-event.js';
import { MAX_FOUND_BYTES } from './found-events.js';
import { tail } from './tail.js';

export const MAX_TRACED = 5000;
/** A broker may load the events whose deliveries it is asked for, so one query covers about this much. */
const BYTES_A_QUERY = 8 * 1024 * 1024;

export interface TraceStep {
  /** The step's depth in the causation tree, 0 for a root. */
  depth: number;
  id: string;
  /** Undefined for a cause that is not in the log: it was pruned, or published elsewhere. */
  event?: StoredEvent | undefined;
  /** The event's size, if `event` is only its outline. `wholeEventOf` then reads the rest. */
  wholeBytes?: number | undefined;
  position?: Position | undefined;
  receivedAt?: number | undefined;
  handled: DeliveryStatus[];
  /** Whether the event was caused by an edited replay of its parent step, rather than by the original event. */
  afterEdit?: boolean | undefined;
  /** Whether the step is shown as a root only because its causes form a cycle. */
  cycle?: boolean | undefined;
}

export interface Trace {
  /** The steps in depth-first order. Events with the same cause are in order of arrival. */
  steps: TraceStep[];
  /** Whether events were left out because the trace reached its size limit. */
  truncated: boolean;
}

interface Node extends TraceStep {
  cause?: string | undefined;
  effects: Node[];
}

class Flow {
  readonly nodes = new Map<Position, Node>();
  /** The nodes by event id, and by the id of each edited replay. */
  readonly byId = new Map<string, Node>();
  truncated = false;
  private bytes = 0;
  /** The number of nodes that `loadDeliveries` has already processed. */
  private followed = 0;
  private readonly asked = new Set<string>();

  constructor(
    private readonly broker: Broker,
    private readonly tracking: Tracking,
  ) {}

  /** Returns the newly found events. No value is looked up twice, so a cycle of causes cannot loop forever. */
  async find(attribute: IndexedAttribute, wanted: (string | undefined)[]): Promise<Node[]> {
    const isNew = (value: string | undefined): value is string =>
      value !== undefined && this.asked.size < this.asked.add(`${attribute} ${value}`).size;
    const values = wanted.filter(isNew);
    if (values.length === 0 || this.truncated) return [];
    const found = await (this.tracking.findOutlines ?? this.tracking.find)(attribute, values, MAX_TRACED + 1);
    return found.flatMap((event) => this.add(event) ?? []);
  }

  /** Loads what each subscription did with the newly found events. */
  private async loadDeliveries(): Promise<void> {
    const added = [...this.nodes.values()].slice(this.followed);
    this.followed = this.nodes.size;
    while (added.length > 0) {
      let bytes = 0;
      const last = added.findIndex(({ wholeBytes = 0 }) => {
        bytes += wholeBytes;
        return bytes >= BYTES_A_QUERY;
      });
      const some = added.splice(0, last === -1 ? added.length : last + 1);
      const journeys = await this.tracking.journeys(some.map(({ position }) => position as Position));
      for (const [index, node] of some.entries()) {
        node.handled = journeys[index]?.handled ?? [];
        await this.indexEdits(node);
      }
    }
  }

  private add({ json, wholeBytes, position, receivedAt }: FoundEvent): Node | undefined {
    if (this.nodes.has(position)) return undefined;
    this.bytes += json.length;
    this.truncated ||= this.nodes.size === MAX_TRACED || this.bytes > MAX_FOUND_BYTES;
    if (this.truncated) return undefined;
    const event = StoredEvent.of(json);
    const cause = event.text('causationid') || undefined;
    const node: Node = {
      depth: 0,
      id: event.id,
      event,
      wholeBytes,
      position,
      receivedAt,
      handled: [],
      cause,
      effects: [],
    };
    this.nodes.set(position, node);
    if (!this.byId.has(node.id)) this.byId.set(node.id, node);
    return node;
  }

  /** Records the ids of an event's edited replays, so that the events they caused appear under the original. */
  private async indexEdits(node: Node): Promise<void> {
    for (const { letterId, replayedAt } of node.handled) {
      if (letterId === undefined || replayedAt === undefined) continue;
      const letter = await this.broker.deadLetters?.get?.(letterId);
      const delivered = letter?.json === undefined ? undefined : StoredEvent.of(letter.json).id;
      for (const id of [delivered, ...(letter?.rounds ?? []).map(({ editedId }) => editedId)])
        if (id !== undefined && !this.byId.has(id)) this.byId.set(id, node);
    }
  }

  /** Finds all related events. The search repeats after each new edited replay, which may have caused more events. */
  async expand(signal: AbortSignal): Promise<void> {
    do {
      await this.followLinks(signal);
      if (this.followed === this.nodes.size) return;
      const known = this.byId.size;
      await this.loadDeliveries();
      if (this.byId.size === known) return;
    } while (!signal.aborted);
  }

  /** Finds the causes and effects of the known events. Causes come first, so a truncated trace still has its root. */
  private async followLinks(signal: AbortSignal): Promise<void> {
    const causes = (nodes: Node[]) => nodes.map(({ cause }) => cause);
    for (let size = 0; size < this.nodes.size && !signal.aborted; ) {
      for (let edge = [...this.nodes.values()]; edge.length > 0; ) edge = await this.find('id', causes(edge));
      const orphans = [...this.nodes.values()].filter(({ cause }) => cause !== undefined && !this.byId.has(cause));
      size = this.nodes.size;
      await this.find('causationid', causes(orphans));
      // When a cause is missing from the log, only the correlation id still links the parts of the trace.
      await this.find('correlationid', orphans.map(correlationOf));
      await this.find('id', orphans.map(correlationOf));
      while ((await this.find('causationid', [...this.byId.keys()])).length > 0 && !signal.aborted);
    }
  }
}

const correlationOf = ({ event }: Node) => event?.text('correlationid');

function arrange({ nodes, byId }: Flow): TraceStep[] {
  const byArrival = (a: Node, b: Node) =>
    (a.receivedAt as number) - (b.receivedAt as number) ||
    (a.position as string).length - (b.position as string).length ||
    ((a.position as string) < (b.position as string) ? -1 : 1);
  const all = [...nodes.values()].sort(byArrival);
  const roots: Node[] = [];
  for (const node of all) {
    if (node.cause === undefined) {
      roots.push(node);
      continue;
    }
    let parent = byId.get(node.cause);
    if (!parent) {
      parent = { depth: 0, id: node.cause, handled: [], effects: [] };
      byId.set(node.cause, parent);
      roots.push(parent);
    }
    parent.effects.push(node);
    if (parent.id !== node.cause) node.afterEdit = true;
  }
  const steps = new Map<Node, TraceStep>();
  const walk = (root: Node) => {
    for (const stack: [Node, number][] = [[root, 0]]; stack.length > 0; ) {
      const [node, depth] = stack.pop() as [Node, number];
      if (steps.has(node)) continue;
      const { effects, cause: _, ...step } = node;
      steps.set(node, { ...step, depth });
      for (const effect of effects.toReversed()) stack.push([effect, depth + 1]);
    }
  };
  roots.forEach(walk);
  // A node that is still unplaced descends from a cycle. Following its causes upwards finds the cycle.
  for (let node of all) {
    if (steps.has(node)) continue;
    for (const passed = new Set<Node>(); !passed.has(node); node = byId.get(node.cause as string) as Node)
      passed.add(node);
    node.cycle = true;
    walk(node);
  }
  return [...steps.values()];
}

/** Returns the JSON of a step's event, or undefined if the event is not in the log. */
export async function wholeEventOf(broker: Broker, step: TraceStep, signal: AbortSignal): Promise<string | undefined> {
  const { event, wholeBytes, position } = step;
  if (wholeBytes === undefined || position === undefined) return event?.json;
  for await (const { lines, count } of await tail(
    broker,
    { start: { at: position }, through: position, follow: false },
    signal,
  ))
    if (count > 0) return eventsOf(lines)[0]?.json;
  return undefined;
}

/** The whole causation tree that an event id, a correlation id or a dead letter's id belongs to. */
export async function trace(broker: Broker, id: string, signal: AbortSignal): Promise<Trace> {
  if (!broker.tracking) {
    throw new EvtError('unsupported', `Cannot trace on ${broker.traits.name}, which keeps no index of ids`, {
      hint: broker.reader && `Read the flow instead: evt tail --no-follow --where "correlationid = 'ID'"`,
    });
  }
  const flow = new Flow(broker, broker.tracking);
  await flow.find('id', [id]);
  await flow.find('correlationid', [id]);
  if (flow.nodes.size === 0) await flow.find('causationid', [id]);
  const letter = flow.nodes.size === 0 ? await broker.deadLetters?.get?.(id) : undefined;
  if (letter?.json !== undefined) {
    const event = StoredEvent.of(letter.json);
    if ((await flow.find('id', [event.id])).length === 0) await flow.find('id', [event.text('causationid')]);
  }
  if (flow.nodes.size === 0) {
    throw new EvtError('not-found', `No event in the log has the id or correlation id ${quoted(id)}`, {
      hint: 'See recent events and their ids: evt tail --last 20 --no-follow',
    });
  }
  await flow.expand(signal);
  return { steps: arrange(flow), truncated: flow.truncated };
}
