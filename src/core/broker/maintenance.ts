import type { Position } from './log.js';

export interface PruneScope {
  /** Only events that arrived before this time are pruned. */
  before: number;
  /** The last position to consider, from an earlier result. */
  through?: Position | undefined;
  /** The position to continue after, taken from the `resumeAfter` of an earlier result. */
  after?: Position | undefined;
  patterns: string[];
  /** Event-sourced streams to prune too. All others are spared. */
  streams: string[];
  dryRun: boolean;
}

export interface PruneResult {
  through: Position;
  events: number;
  bytes: number;
  /** Events that are old enough, but are in a stream, needed by a subscription or held by a dead letter. */
  kept: number;
  /** Set when work remains. The caller prunes again with this position as `after`. */
  resumeAfter?: Position | undefined;
}

export interface Maintenance {
  prune?(scope: PruneScope, signal: AbortSignal): Promise<PruneResult>;
  /** Copies the store to a new file while the store stays in use. */
  backup?(path: string): Promise<{ bytes: number }>;
  /** Creates what evt needs on a server, and returns what was created or, with `dryRun`, would be. */
  init?(options: { dryRun: boolean; replicas?: number | undefined }): Promise<string[]>;
}
