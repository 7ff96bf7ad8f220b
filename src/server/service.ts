import { setMaxListeners } from 'node:events';
import type { Broker, Verb } from '../core/broker/broker.js';
import { EvtError, messageOf } from '../core/errors.js';
import { EventAppender } from './append-events.js';
import { Keyring } from './keys.js';
import { ClientAudit } from './port/client-audit.js';

export interface Policy {
  /** Whether callers without a key may look. */
  anonymousRead: boolean;
  /** Whether the server is reached only as this machine, so that another name for it is a browser being misled. */
  localOnly: boolean;
  /** Web pages that may call it. */
  origins: string[];
  /** Where replies may be posted. */
  callbackPrefixes: URL[];
  heartbeatMs: number;
  onProblem(error: unknown): void;
}

/** What all of one server's requests and connections share. */
export class Service {
  readonly keys = new Keyring();
  readonly appender: EventAppender;
  readonly audit: ClientAudit;
  readonly counts = { connections: 0, refused: 0, bodyBytes: 0, callbacks: 0 };
  private readonly stopper = new AbortController();
  private readonly running = new Set<Promise<unknown>>();

  constructor(
    readonly broker: Broker,
    readonly policy: Policy,
  ) {
    this.appender = new EventAppender(broker);
    this.audit = new ClientAudit(broker);
    setMaxListeners(0, this.stopping);
  }

  get stopping(): AbortSignal {
    return this.stopper.signal;
  }

  /** On some brokers even a look has side effects, which only an operator can agree to. */
  async assertHarmless(verb: Verb, resource?: string): Promise<void> {
    const caution = await this.broker.check?.(verb, resource);
    if (caution?.level === 'side-effects')
      throw new EvtError('denied', caution.why, { hint: 'Use evt with an operate key, which asks first.' });
  }

  /** Notes work that must end before the broker is closed. */
  track(work: Promise<unknown>): void {
    const tracked = work.catch((error) => this.policy.onProblem(error)).finally(() => this.running.delete(tracked));
    this.running.add(tracked);
  }

  /** What a client is told of a failure. The details of a fault in evt are for the server's operator alone. */
  explain(error: unknown): EvtError {
    if (error instanceof EvtError) return error;
    this.policy.onProblem(new EvtError('failed', `Unexpected: ${messageOf(error)}`, { cause: error }));
    return new EvtError('failed', 'The server failed unexpectedly', { hint: 'Its own output says why.' });
  }

  async stop(): Promise<void> {
    this.stopper.abort();
    while (this.running.size > 0) await Promise.all(this.running);
  }
}
