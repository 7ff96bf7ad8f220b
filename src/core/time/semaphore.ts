/** Lets so many callers at a time go ahead, in the order that they came. */
export class Semaphore {
  private readonly waiting = new Set<() => void>();

  constructor(private free = 1) {}

  /** The function that ends the turn, if there is one without waiting. */
  tryAcquire(): (() => void) | undefined {
    if (this.free === 0) return undefined;
    this.free--;
    return this.ending();
  }

  /** Resolves to the function that ends the turn. On abort it resolves at once, to one that does nothing. */
  async acquire(signal?: AbortSignal): Promise<() => void> {
    if (signal?.aborted) return () => {};
    return (
      this.tryAcquire() ??
      new Promise((resolve) => {
        const leave = (end: () => void) => {
          this.waiting.delete(grant);
          signal?.removeEventListener('abort', abort);
          resolve(end);
        };
        const grant = () => leave(this.ending());
        const abort = () => leave(() => {});
        this.waiting.add(grant);
        signal?.addEventListener('abort', abort);
      })
    );
  }

  async run<Result>(work: () => Promise<Result>): Promise<Result> {
    const end = await this.acquire();
    return work().finally(end);
  }

  private ending(): () => void {
    let isOver = false;
    return () => {
      if (isOver) return;
      isOver = true;
      const [next] = this.waiting;
      if (next) next();
      else this.free++;
    };
  }
}
