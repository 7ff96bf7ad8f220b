import type { CloudEvent } from '../events/cloud-event.js';
import type { Attempt } from './attempt.js';

/** What a handler gets besides the data. */
export interface HandlerContext<Data = unknown, Type extends string = string> {
  readonly event: CloudEvent<Data, Type>;
  /** The attempt number, counted from 1. A replay starts again from 1. */
  readonly attempt: number;
  /** Aborts when the attempt times out, or the worker must stop at once. */
  readonly signal: AbortSignal;
  readonly subscription: string;
  readonly position: string;
  /** Whether a dead letter is being replayed. */
  readonly replay: boolean;
}

/** Uses getters, so that a handler that reads only the data does not pay for the parsed event or the signal. */
export class AttemptContext implements HandlerContext {
  readonly attempt: number;
  readonly replay: boolean;
  readonly #source: Attempt;

  constructor(
    source: Attempt,
    readonly subscription: string,
  ) {
    this.#source = source;
    this.attempt = source.number;
    this.replay = source.note?.replay === true;
  }

  get event(): CloudEvent {
    return this.#source.event;
  }

  get signal(): AbortSignal {
    return this.#source.signal;
  }

  get position(): string {
    return this.#source.position;
  }
}
