import { isDeepStrictEqual } from 'node:util';

export interface PollOptions {
  /** Without it, it is read once, and again only on request. */
  everyMs?: number | undefined;
  /** Whether `hurry` is called for nearly every change, so that it can rest long even after one. */
  isSignalled?: boolean;
  /** The wait between being wanted and being read, after which `isWanted` has the last word. */
  afterMs?: number;
  isWanted?: () => boolean;
}

/** A costly read rests for this many times its cost: briefly while it keeps changing, and long once it is steady. */
const REST = { changing: 12, steady: 1000 };
/** However costly, it rests for no more than this many of its periods. */
const MOST_PERIODS = 15;
const HURRIED_MS = 1000;
/** Frames come about once a second, and a read that is nearly due must not wait for another. */
const SLACK_MS = 250;

function processorMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/** Something that is read from the broker, and read again only for as long as it is being drawn. */
export class PolledValue<Value> {
  error: unknown;
  /** The latest value, without asking for a newer one. */
  last: Value | undefined;
  private isLoading = false;
  private isExpired = true;
  private isHurried = false;
  /** Only the answer to the latest read counts. */
  private turns = 0;
  private readAt = 0;
  private costMs = 0;
  private isSteady = false;

  constructor(
    private readonly load: () => Promise<Value>,
    private readonly changed: () => void,
    private readonly options: PollOptions = {},
  ) {}

  get value(): Value | undefined {
    if (!this.isLoading && (this.isExpired || performance.now() >= this.readAt + this.restMs - SLACK_MS)) {
      this.isLoading = true;
      setTimeout(() => this.read(), this.options.afterMs ?? 0);
    }
    return this.last;
  }

  /** The next look reads it again. */
  expire(): void {
    this.isExpired = true;
  }

  /** Reads it at once, for a key whose next press depends on the answer. */
  refreshNow(): Promise<void> {
    return this.read();
  }

  /** It is likely to have changed, so it is read as soon as its cost allows. */
  refreshSoon(): void {
    this.isHurried = true;
  }

  private get restMs(): number {
    const { everyMs, isSignalled } = this.options;
    if (everyMs === undefined) return Number.POSITIVE_INFINITY;
    const earned = this.costMs * ((this.isSteady || isSignalled) && !this.isHurried ? REST.steady : REST.changing);
    return Math.max(this.isHurried ? HURRIED_MS : everyMs, Math.min(earned, everyMs * MOST_PERIODS));
  }

  private async read(): Promise<void> {
    if (this.options.isWanted?.() === false) {
      this.isLoading = false;
      return;
    }
    const started = { at: performance.now(), processorMs: processorMs() };
    const turn = ++this.turns;
    this.isExpired = false;
    this.isHurried = false;
    try {
      const value = await this.load();
      if (turn !== this.turns) return;
      this.isSteady = this.error === undefined && isDeepStrictEqual(value, this.last);
      if (!this.isSteady) this.last = value;
      this.error = undefined;
    } catch (error) {
      this.error = error;
      this.isSteady = false;
    }
    this.readAt = performance.now();
    this.costMs = Math.min(this.readAt - started.at, processorMs() - started.processorMs);
    this.isLoading = false;
    if (!this.isSteady || this.isExpired) this.changed();
  }
}
