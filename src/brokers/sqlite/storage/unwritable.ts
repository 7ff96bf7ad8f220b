// SQLite writes files beside a store even to read it. These functions read a store on a disk that allows no writes.
import { accessSync, constants, existsSync, realpathSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { pathToFileURL } from 'node:url';
import type Database from 'better-sqlite3';
import { IN_MEMORY, newConnection, openDatabase, versionOf } from './database.js';
import { isWriteRefused } from './errors.js';
import { OLDEST_READABLE } from './schema.js';

export interface Connection {
  db: Database.Database;
  /** Set if the connection can only read. With a `stamp` it takes no locks, and is valid only until the stamp changes. */
  unwritable?: { cause: unknown; file: string; stamp?: string };
}

/** Returns a text that changes with every commit and checkpoint. An empty write-ahead log counts as none. */
export function stampOf(file: string): string {
  const stamps = [file, `${file}-wal`].map((name) => {
    const stats = statSync(name, { throwIfNoEntry: false });
    return stats?.size ? [stats.ino, stats.size, stats.mtimeMs] : [];
  });
  return stamps.join(' ');
}

function isWritable(path: string): boolean {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** Returns the URI parameters with which SQLite sees every commit and writes nothing, if there are any. */
function readingMode(file: string): string | undefined {
  // SQLite ignores the write-ahead log of an immutable file, so that mode is right only if the log is empty.
  if (!statSync(`${file}-wal`, { throwIfNoEntry: false })?.size) return 'immutable=1';
  if (existsSync(`${file}-shm`)) return 'readonly_shm=1';
  // A connection without locks believes that it is the last one, and could delete the log from a writable folder.
  return isWritable(dirname(file)) ? undefined : 'vfs=unix-none';
}

function openForReading(path: string, cause: unknown): Connection {
  const file = realpathSync(path);
  const stamp = stampOf(file);
  const mode = readingMode(file);
  if (mode === undefined) throw cause;
  const db = newConnection(`${pathToFileURL(file)}?${mode}`, { readonly: true });
  try {
    // In exclusive mode SQLite keeps the log's index in memory, and needs no `-shm` file.
    if (mode === 'vfs=unix-none') db.exec('PRAGMA locking_mode = EXCLUSIVE');
    if (versionOf(db, path) < OLDEST_READABLE) throw cause;
    db.exec('PRAGMA temp_store = MEMORY; PRAGMA cache_size = -8000');
    return { db, unwritable: { cause, file, stamp } };
  } catch (error) {
    db.close();
    throw error;
  }
}

/** Opens the store as usual or, if the disk is full or read-only, for reading only. */
export function connect(path: string): Connection {
  try {
    const db = openDatabase(path);
    if (path === IN_MEMORY || isWritable(path)) return { db };
    // SQLite silently opens a read-only file for reading, and the connection stays so after the file has changed.
    const cause = Object.assign(new Error('The file is not writable'), { code: 'SQLITE_READONLY' });
    return { db, unwritable: { cause, file: realpathSync(path) } };
  } catch (error) {
    if (!isWriteRefused(error) || !existsSync(path)) throw error;
    return openForReading(path, error);
  }
}
