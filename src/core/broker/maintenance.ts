import type { Position } from './log.js';

export interface PruneScope {
  /** Events that arrived before this time. */
  before: number;
  /** The last position to consider, from an earlier result. */
  through?: Position | undefined;
  /** Where to carry on from, from an earlier result. */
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
  /** Old enough, but in a stream, needed by a subscription or held by a dead letter. */
  kept: number;
  /** Set when this is only a part of the work: ask again with it as `after`. */
  resumeAfter?: Position | undefined;
}

export interface Maintenance {
  prune?(scope: PruneScope, signal: AbortSignal): Promise<PruneResult>;
  /** An online copy to a new file. */
  backup?(path: string): Promise<{ bytes: number }>;
  /** Creates what evt needs on a server. Gives what is, or with `dryRun` would be, created. */
  init?(options: { dryRun: boolean; replicas?: number | undefined }): Promise<string[]>;
}
