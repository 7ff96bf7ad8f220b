import type { Records, RecordWrite, StoredRecord } from '../../core/broker/records.js';
import type { Store } from './storage/store.js';

const IN_SPACE = 'SELECT key, value, revision FROM records WHERE space = ?';

export function writeRecord(store: Store, { space, key, value, ifRevision }: RecordWrite, revision?: number): boolean {
  if (
    ifRevision !== undefined &&
    ifRevision !== (store.row<StoredRecord>(`${IN_SPACE} AND key = ?`, space, key)?.revision ?? 0)
  )
    return false;
  if (value === null) store.run('DELETE FROM records WHERE space = ? AND key = ?', space, key);
  else {
    const upsert =
      'INSERT INTO records VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET revision = excluded.revision, value = excluded.value';
    store.run(upsert, space, key, revision ?? store.nextSerial(), value);
  }
  return true;
}

export function sqliteRecords(store: Store): Records {
  return {
    get: (space, key) => store.read(() => store.row(`${IN_SPACE} AND key = ?`, space, key)),
    list: (space, { after, descending }, count) =>
      store.read(() => {
        const past = after === undefined ? '' : `AND key ${descending ? '<' : '>'} ?`;
        const parameters = after === undefined ? [space, count] : [space, after, count];
        return store.rows(`${IN_SPACE} ${past} ORDER BY key ${descending ? 'DESC' : ''} LIMIT ?`, ...parameters);
      }),
    write: (write) => store.write(() => writeRecord(store, write)),
  };
}
