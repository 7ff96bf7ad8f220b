import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import Database from 'better-sqlite3';
import { inHome, ROOT, writeInHome } from './files.js';

/**
 * Gives the test a store into which version 0.1.0 took dead letters of `billing`, and keeps those of one kind of
 * broker, as if they had been taken from `origin`. Each is an order in francs, with the header `x-tenant`.
 */
export function restoreReleasedTake(origin: string) {
  writeInHome('evt.db', gunzipSync(readFileSync(`${ROOT}/test/fixtures/taken-2.db.gz`)));
  const db = new Database(inHome('evt.db'));
  db.prepare('DELETE FROM taken_letters WHERE substr(origin, 1, 3) != substr(?, 1, 3)').run(origin);
  db.prepare('UPDATE taken_letters SET origin = ?').run(origin);
  db.close();
}
