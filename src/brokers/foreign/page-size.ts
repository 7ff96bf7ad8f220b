import type { Limit } from '../../core/broker/limit.js';

/** For servers that page by count only: starts small, and grows while messages turn out to be small. */
export class PageSize {
  count: number;

  constructor(private readonly limit: Limit) {
    this.count = Math.min(limit.count, 2);
  }

  saw(count: number, bytes: number): void {
    if (count === 0) return;
    const fitting = Math.floor((this.limit.bytes * count) / (bytes + 1));
    this.count = Math.max(1, Math.min(this.limit.count, this.count * 8, fitting));
  }
}
