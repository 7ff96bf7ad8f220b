/** Limits how many callers run at once. Waiting callers get their permits in arrival order. */
export class Semaphore {
  private readonly waiting = new Set<() => void>();

  constructor(private free = 1) {}

  /** Takes a permit without waiting. Returns the release function, or undefined if no permit is free. */
  tryAcquire(): (() => void) | undefined {
    if (this.free === 0) return undefined;
    this.free--;
    return this.createRelease();
  }

  /** Resolves to the function that releases the permit. On abort, resolves at once to a function that does nothing. */
  async acquire(signal?: AbortSignal): Promise<() => void> {
    if (signal?.aborted) return () => {};
    return (
      this.tryAcquire() ??
      new Promise((resolve) => {
        const leave = (release: () => void) => {
          this.waiting.delete(grant);
          signal?.removeEventListener('abort', abort);
          resolve(release);
        };
        const grant = () => leave(this.createRelease());
        const abort = () => leave(() => {});
        this.waiting.add(grant);
        signal?.addEventListener('abort', abort);
      })
    );
  }

  async run<Result>(work: () => Promise<Result>): Promise<Result> {
    const release = await this.acquire();
    try {
      return await work();
    } finally {
      release();
    }
  }

  private createRelease(): () => void {
    let isReleased = false;
    return () => {
      if (isReleased) return;
      isReleased = true;
      const [next] = this.waiting;
      if (next) next();
      else this.free++;
    };
  }
}
