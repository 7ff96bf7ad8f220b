import Database from 'better-sqlite3';
import { poll } from '../../../core/time/waiting.js';

/** Waits for a cross-process lock, and returns its release function. The lock is also freed if the process dies. */
export async function lockFile(path: string): Promise<() => void> {
  const db = new Database(path, { timeout: 0 });
  try {
    await poll(async () => {
      try {
        return db.exec('BEGIN IMMEDIATE');
      } catch (error) {
        if ((error as { code?: string }).code === 'SQLITE_BUSY') return undefined;
        throw error;
      }
    });
  } catch (error) {
    db.close();
    throw error;
  }
  return () => void db.close();
}
