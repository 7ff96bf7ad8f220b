import { closeSync, constants, type FSWatcher, openSync, watch, writeSync } from 'node:fs';
import { Wakeup } from '../../../core/time/waiting.js';

const POLL_MS = 500;

/** Tells waiters, in this process and in others, that the store has changed. A slow poll backs the file up. */
export class ChangeSignal {
  /** Note it before looking at the store, and pass it to `after`: then no change slips in between. */
  count = 0;
  private readonly wakeup = new Wakeup();
  private file: number | undefined;
  private watcher: FSWatcher | undefined;
  private poller: NodeJS.Timeout | undefined;
  private version: unknown;

  /** `dataVersion` differs whenever another process has committed. A store in memory has no path. */
  constructor(
    private readonly path: string | undefined,
    private readonly dataVersion: () => unknown,
  ) {}

  notify(): void {
    this.hear();
    this.tryFile((file) => writeSync(file, '.', 0));
  }

  async after(rings: number, signal: AbortSignal, limitMs?: number): Promise<void> {
    if (!this.poller) return this.listen();
    if (rings !== this.count) return new Promise(setImmediate);
    this.poller.ref();
    await this.wakeup.wait(signal, limitMs);
    if (this.wakeup.waiting === 0) this.poller.unref();
  }

  close(): void {
    clearInterval(this.poller);
    this.watcher?.close();
    if (this.file !== undefined) closeSync(this.file);
    this.hear();
  }

  private hear(): void {
    this.count++;
    this.wakeup.wake();
  }

  private listen(): void {
    this.poller = setInterval(() => {
      const version = this.dataVersion();
      if (version !== this.version) this.hear();
      this.version = version;
    }, POLL_MS).unref();
    this.tryFile(() => {
      this.watcher = watch(this.path as string, { persistent: false }, () => this.hear()).on('error', () => undefined);
    });
  }

  /** The file only makes waiters quicker, so a full disk or a lack of watches must not fail anything. */
  private tryFile(use: (file: number) => void): void {
    if (this.path === undefined) return;
    try {
      this.file ??= openSync(this.path, constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW, 0o600);
      use(this.file);
    } catch {}
  }
}
