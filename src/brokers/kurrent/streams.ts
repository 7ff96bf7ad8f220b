import type { StreamSummary, Streams } from '../../core/broker/log.js';
import { EvtError } from '../../core/errors.js';
import { categoryOf } from '../../core/events/cloud-event.js';
import type { Connection } from './connection.js';
import { Log } from './log.js';

const MAX_STREAMS = 1_000_000;
const READS_AT_ONCE = 32;

/** Collects stream names by reading the log, because the server keeps no list of streams unless a projection runs. */
async function readNames(connection: Connection, category: string | undefined): Promise<string[]> {
  const names = new Set<string>();
  for await (const entries of new Log(connection, { category }).forward(undefined)) {
    for (const { record } of entries)
      if (category === undefined ? !record.stream.startsWith('$') : categoryOf(record.stream) === category)
        names.add(record.stream);
    if (names.size > MAX_STREAMS)
      throw new EvtError('unsupported', 'There are more than the 1,000,000 streams that can be listed', {
        hint: 'List one category.',
      });
  }
  return [...names].sort();
}

export function kurrentStreams(connection: Connection): Streams {
  /** The names read for a listing's first page, cached for the following pages. */
  let listing: { category: string | undefined; names: string[] } | undefined;

  async function get(name: string): Promise<StreamSummary | undefined> {
    const last = await new Log(connection, { stream: name }).head().catch((error: EvtError) => {
      if ((error.cause as { type?: string } | undefined)?.type !== 'stream-deleted') throw error;
    });
    return last ? { name, version: last.revision, lastAt: last.createdAt } : undefined;
  }

  return {
    get,
    async list({ category, after }, count) {
      if (after === undefined || !listing || listing.category !== category)
        listing = { category, names: await readNames(connection, category) };
      const names = listing.names.filter((name) => after === undefined || name > after);
      // A deleted stream's events stay in `$all` until they are scavenged, so each stream is checked directly.
      const found: StreamSummary[] = [];
      for (let at = 0; at < names.length && found.length < count; at += READS_AT_ONCE)
        for (const summary of await Promise.all(names.slice(at, at + READS_AT_ONCE).map(get)))
          if (summary) found.push(summary);
      return found.slice(0, count);
    },
  };
}
