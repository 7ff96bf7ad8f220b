import type { Target } from '../brokers/contexts.js';
import type { OpenOptions } from '../brokers/options.js';
import type { Broker } from '../core/broker/broker.js';
import type { Mask } from '../views/mask.js';

/** The dashboard's options. The command supplies `open`, so that the dashboard's bundle needs no broker drivers. */
export interface DashboardOptions {
  target: Target;
  selection: { patterns: string[]; where?: string | undefined };
  notice?: string | undefined;
  mask: Mask;
  reveal: boolean;
  colour: boolean;
  signal: AbortSignal;
  contexts(): string[];
  targetOf(context: string): Target;
  open(options: OpenOptions): Promise<Broker>;
}
