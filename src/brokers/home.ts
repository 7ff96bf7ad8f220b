import { join, resolve } from 'node:path';
import envPaths from 'env-paths';

/** Where evt keeps its config and its data. `EVT_HOME` moves both. */
export function folders(): { config: string; data: string } {
  const home = process.env.EVT_HOME;
  return home ? { config: resolve(home), data: resolve(home) } : envPaths('evt', { suffix: '' });
}

export function embeddedUrl(file = 'evt.db'): string {
  return `sqlite:${join(folders().data, file)}`;
}
