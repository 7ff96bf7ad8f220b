import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';

export const ROOT = resolve(import.meta.dirname, '../..');

/** The folder of public conformance files. Tests that need the files are skipped when the variable is unset. */
export const CONFORMANCE_DIR = process.env.EVT_CONFORMANCE_DIR && resolve(process.env.EVT_CONFORMANCE_DIR);

/** A path in this test's own folder, which is also its EVT_HOME and its commands' working folder. */
export function inHome(...parts: string[]) {
  return join(process.env.EVT_HOME as string, ...parts);
}

export function writeInHome(name: string, content: string | Buffer) {
  mkdirSync(dirname(inHome(name)), { recursive: true });
  writeFileSync(inHome(name), content);
  return inHome(name);
}

/** The lines of a file that may not exist yet. */
export function linesInHome(name: string) {
  return readFileSync(inHome(name), { encoding: 'utf8', flag: 'a+' }).split('\n').slice(0, -1);
}
