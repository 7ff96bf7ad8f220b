import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { onTestFinished } from 'vitest';
import { connect } from '../../src/sdk/index.js';
import { startProgram } from './cli.js';
import { ROOT, writeInHome } from './files.js';

/** Connects an SDK client to this test's store, and records what the client logs. */
export function client(options = {}) {
  const logged: string[] = [];
  const connected = connect({ log: (message) => logged.push(message), ...options });
  onTestFinished(() => connected.close());
  return { ...connected, logged };
}

/** Returns a function that starts `source` as a program in which `evt` is the built SDK. */
export function application(source: string, options = {}) {
  const path = writeInHome('app.mjs', `import * as evt from '${pathToFileURL(join(ROOT, 'dist/sdk.js'))}';\n${source}`);
  return () => startProgram(process.execPath, [path], options);
}
