import type { Failure } from './delivery.js';
import type { Meta, Position } from './log.js';

export interface FoundEvent extends Meta {
  json: string;
}

/**
 * What one subscription did with an event. A cursor keeps no record of each success, so `passed` says only that the
 * event was finished without a dead letter. `skipped` means that the subscription began later or was moved past it.
 */
export interface DeliveryStatus {
  subscription: string;
  state: 'pending' | 'running' | 'retrying' | 'passed' | 'skipped' | 'dead' | 'replaying' | 'resolved';
  failures: Failure[];
  /** When a retry or a delayed event is due. */
  dueAt?: number | undefined;
  letterId?: string | undefined;
  replayedAt?: number | undefined;
  resolvedAt?: number | undefined;
}

export interface EventDeliveries {
  /** One entry for each subscription that the event belongs to. */
  handled: DeliveryStatus[];
}

export type IndexedAttribute = 'id' | 'correlationid' | 'causationid';

export interface Tracking {
  /** Finds the events whose attribute has one of the values, oldest first. */
  find(attribute: IndexedAttribute, values: string[], count: number): Promise<FoundEvent[]>;
  journeys(positions: Position[]): Promise<EventDeliveries[]>;
  /** Returns, as JSON, the first value that a handler returned, if a reply was wanted. Replies last an hour. */
  reply(position: Position): Promise<string | undefined>;
}
