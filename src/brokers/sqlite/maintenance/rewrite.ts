import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { IN_MEMORY } from '../storage/database.js';
import { translate } from '../storage/errors.js';
import type { Store } from '../storage/store.js';

/** A thread cannot use the copy of the driver that is bundled into the command, so it loads the installed one. */
const DRIVER = 'better-sqlite3';
const SIGNAL_EVERY_MS = 1000;
const LOCK_WAIT_MS = 15_000;

// The connection keeps SQLite's default of temporary files on disk, so that memory does not grow with the store.
const THREAD = `
  const { parentPort, workerData: { driver, path } } = require('node:worker_threads');
  let db;
  try {
    db = new (require(driver))(path, { timeout: ${LOCK_WAIT_MS}, fileMustExist: true });
    db.exec('PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; VACUUM');
    const deadline = performance.now() + ${LOCK_WAIT_MS};
    // SQLite does not wait for another process's checkpoint, so the checkpoint is repeated.
    while (db.pragma('wal_checkpoint(TRUNCATE)')[0].busy) {
      if (performance.now() > deadline) throw { code: 'SQLITE_BUSY' };
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
    }
    parentPort.postMessage(undefined);
  } catch ({ code, message }) {
    parentPort.postMessage({ code, message });
  } finally {
    db?.close();
  }`;

/**
 * Rewrites the store from its live rows and empties the write-ahead log. Nothing less removes a deleted value, as old
 * copies lie in free pages and in the unused parts of live pages. A thread does the work, so a server keeps answering.
 */
export async function rewriteFiles(store: Store): Promise<void> {
  const { path } = store;
  if (path === IN_MEMORY) return;
  const workerData = { driver: require.resolve(DRIVER), path };
  // The signal tells waiting writers that the lock's holder is still at work.
  const signalling = setInterval(() => store.changeSignal.notify(), SIGNAL_EVERY_MS);
  try {
    const [failure] = await once(new Worker(THREAD, { eval: true, execArgv: [], workerData }), 'message');
    if (failure) throw translate(Object.assign(new Error(), failure), path);
  } finally {
    clearInterval(signalling);
  }
}
