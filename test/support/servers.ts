import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

export { freePort } from './free-port.js';

/** Where a server's program is. Without it its tests are skipped, unless EVT_TEST_ALL_BROKERS says that none may be. */
export function findProgram(name: string, ...otherFolders: string[]) {
  const folders = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin', ...otherFolders];
  const path = folders.map((folder) => join(folder, name)).find(existsSync);
  if (path) return path;
  if (process.env.EVT_TEST_ALL_BROKERS) throw new Error(`${name} is not installed, and its tests may not be skipped`);
  console.warn(`${name} is not installed, so its tests are skipped`);
  return undefined;
}
