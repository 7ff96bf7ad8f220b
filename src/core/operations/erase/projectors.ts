import { type Broker, partOf } from '../../broker/broker.js';
import type { Position } from '../../broker/log.js';

/** Collects the projectors whose documents may hold data from the events that are being erased. */
export class ProjectorSearch {
  private readonly found = new Set<string>();

  static async on(broker: Broker): Promise<ProjectorSearch> {
    const definitions = (await broker.subscriptions?.definitions?.()) ?? [];
    const hasWorkers = new Map<string, boolean>();
    for (const { name } of definitions.filter(({ role }) => role === 'projector')) {
      const [info] = (await broker.subscriptions?.list(name)) ?? [];
      hasWorkers.set(name, info?.workers !== 0);
    }
    return new ProjectorSearch(broker, hasWorkers);
  }

  private constructor(
    private readonly broker: Broker,
    private readonly hasWorkers: Map<string, boolean>,
  ) {}

  get names(): string[] {
    return [...this.found].sort();
  }

  /** A pending event counts if the projector is running, because it can apply the event just after this check. */
  async check(positions: Position[]): Promise<void> {
    if (positions.length === 0 || this.found.size === this.hasWorkers.size) return;
    const journeys = await partOf(this.broker, 'tracking', 'erase events').journeys(positions);
    for (const { subscription, state } of journeys.flatMap(({ handled }) => handled)) {
      const isRunning = this.hasWorkers.get(subscription);
      if (isRunning !== undefined && state !== 'skipped' && (state !== 'pending' || isRunning))
        this.found.add(subscription);
    }
  }
}
