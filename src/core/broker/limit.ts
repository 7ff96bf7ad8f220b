/** Bounds one batch. A batch holds at least one item, however large. */
export interface Limit {
  count: number;
  bytes: number;
}

export const PAGE: Limit = { count: 2000, bytes: 1024 * 1024 };
