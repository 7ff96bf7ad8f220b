import type { Io } from '../frame/io.js';
import { type Listing, printList } from '../frame/table.js';

const TABLE_ROWS = 50;
const ROWS_A_WRITE = 1000;

export const LIMIT_FLAG = [
  '--limit <n>',
  `at most this many (default: ${TABLE_ROWS} in a table, all as JSON)`,
] as const;

/** A table stops at its limit and says so. JSON is printed as it is read, however long it is. */
export async function printLongList<Row>(
  io: Io,
  rows: AsyncIterable<Row>,
  listing: Listing<Row>,
  limit = io.json ? Number.POSITIVE_INFINITY : TABLE_ROWS,
): Promise<void> {
  const held: Row[] = [];
  let count = 0;
  for await (const row of rows) {
    if (++count > limit) break;
    if (held.push(row) === ROWS_A_WRITE && io.json) await printList(io, held.splice(0), listing);
  }
  await printList(io, held, listing);
  if (count > limit && !io.json) io.remark(`Showing the first ${limit}. For more, use --limit or -o json.`);
}
