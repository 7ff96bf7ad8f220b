import { closeSync, fsyncSync, lstatSync, openSync, renameSync, rmSync, statSync, truncateSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { EvtError, fileProblem, invalid } from '../../../core/errors.js';
import { isDamage } from '../storage/errors.js';
import type { Store } from '../storage/store.js';

function flush(path: string): void {
  const file = openSync(path, 'r');
  try {
    fsyncSync(file);
  } finally {
    closeSync(file);
  }
}

/** Copies a compacted snapshot without blocking writers. The file gets its name only once the copy is complete. */
export async function backup(store: Store, to: string): Promise<{ bytes: number }> {
  const path = resolve(to);
  const partial = `${path}.${process.pid}.partial`;
  try {
    // A leftover `-wal` file also blocks the backup, because SQLite would apply that file to the new copy.
    const inTheWay = [path, `${path}-wal`].find((name) => lstatSync(name, { throwIfNoEntry: false }));
    if (inTheWay) throw invalid(`${inTheWay} exists, and a backup overwrites nothing`, 'Name a new file.');
    closeSync(openSync(partial, 'wx', 0o600));
  } catch (error) {
    throw error instanceof EvtError ? error : invalid(`Cannot write ${to}: ${fileProblem(error)}`);
  }
  try {
    await store.readWithoutTransaction(() => {
      truncateSync(partial);
      store.db.prepare('VACUUM INTO ?').run(partial);
    });
    flush(partial);
    renameSync(partial, path);
  } catch (error) {
    rmSync(partial, { force: true });
    const cause = error instanceof EvtError ? error.cause : error;
    if (cause === undefined || isDamage(cause)) throw error;
    throw new EvtError('failed', `Cannot write ${to}: ${fileProblem(cause)}`, { cause });
  }
  flush(dirname(path));
  return { bytes: statSync(path).size };
}
