import type { Broker } from '../../core/broker/broker.js';
import { MAX_EVENT_BYTES } from '../../core/limits.js';
import { sqliteDelivery } from './delivery/index.js';
import { housekeeping } from './housekeeping.js';
import { sqliteDeadLetters, sqliteVerification } from './letters/index.js';
import { sqliteTakenLetters } from './letters/taken.js';
import { append } from './log/append.js';
import { sqliteReader } from './log/reader.js';
import { sqliteStreams } from './log/streams.js';
import { sqliteRecords } from './records.js';
import { IN_MEMORY } from './storage/database.js';
import { Store } from './storage/store.js';
import { sqliteSubscriptions } from './subscriptions/index.js';
import { sqliteTracking } from './tracking.js';

/** Opens the embedded broker in a file that any number of processes may share, or in memory if there is no path. */
export async function openSqlite(path?: string): Promise<Broker> {
  const store = await Store.open(path ?? IN_MEMORY);
  store.housekeeping = housekeeping(store);
  const broker: Broker = {
    target: path === undefined ? 'memory:' : `sqlite:${path}`,
    traits: {
      name: 'the embedded broker',
      foreign: false,
      embedded: true,
      maxEventBytes: MAX_EVENT_BYTES,
      readsBackward: true,
    },
    reader: sqliteReader(store),
    writer: { append: (events, expected) => store.write(() => append(store, events, expected)) },
    subscriptions: sqliteSubscriptions(store),
    deadLetters: sqliteDeadLetters(store),
    verification: sqliteVerification(store),
    taken: sqliteTakenLetters(store, path),
    delivery: sqliteDelivery(store),
    records: sqliteRecords(store),
    tracking: sqliteTracking(store),
    streams: sqliteStreams(store),
    maintenance: {
      prune: async (scope, signal) => (await import('./maintenance/prune.js')).prune(store, scope, signal),
      async letterCopies({ after }) {
        const { letterCopies } = await import('./maintenance/erase.js');
        return store.read(() => letterCopies(store, after));
      },
      async erase(erasure) {
        const { erase } = await import('./maintenance/erase.js');
        await store.write(() => erase(store, erasure));
      },
      async finishErasing() {
        await (await import('../../core/operations/erase/pause-reasons.js')).erasePauseReasons(broker);
        await (await import('./maintenance/rewrite.js')).rewriteFiles(store);
        return {};
      },
      backup: async (to) => (await import('./maintenance/backup.js')).backup(store, to),
    },
    close: () => store.close(),
  };
  return broker;
}
