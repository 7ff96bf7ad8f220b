import { setMaxListeners } from 'node:events';
import type { Target } from '../../brokers/contexts.js';
import type { Broker } from '../../core/broker/broker.js';
import type { DashboardOptions } from '../options.js';

/** The connection to one target, which waits for a server that is down and reconnects by itself. */
export class TargetConnection {
  problem: string | undefined;
  onReconnected: () => void = () => undefined;
  private readonly stopper = new AbortController();

  constructor(
    readonly target: Target,
    readonly changed: () => void,
  ) {
    setMaxListeners(0, this.stopper.signal);
  }

  get signal(): AbortSignal {
    return this.stopper.signal;
  }

  async open({ open }: DashboardOptions): Promise<Broker> {
    const { url, apiKey, readOnly, decoding } = this.target;
    const onConnection = (connected: boolean, problem = 'The connection is lost') => {
      this.problem = connected ? undefined : problem;
      if (connected) this.onReconnected();
      this.changed();
    };
    const broker = await open({
      url,
      apiKey,
      readOnly,
      decoding,
      retriesConnect: true,
      onConnection,
      signal: this.signal,
    });
    this.problem = undefined;
    return broker;
  }

  abort(): void {
    this.stopper.abort();
  }
}
