import type { LetterState } from '../../../core/broker/dead-letters.js';

//   DEAD -> QUEUED -> RUNNING -> RESOLVED
//    ^--------------------/
export const DEAD = 0;
/** Replayed, and yet to be claimed. */
export const QUEUED = 1;
/** In a lease, or waiting for a retry. */
export const RUNNING = 2;
export const RESOLVED = 3;

export function stateName(state: number): LetterState {
  return state === DEAD ? 'dead' : state === RESOLVED ? 'resolved' : 'replaying';
}

/** The prefix keeps a letter's id from being taken for an event's. */
export function letterId(id: number): string {
  return `dl-${id}`;
}
