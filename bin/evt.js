#!/usr/bin/env node
// Loads the built program as one script with V8's cached bytecode, which starts in half the time that modules take.
// A cache from another version of Node is ignored.
const { existsSync, readFileSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');
const { Script } = require('node:vm');

const filename = join(__dirname, '../dist/cli.cjs');
const cache = `${filename}.cache`;
if (!existsSync(filename)) {
  console.error('evt is not built yet. Run npm install in its folder.');
  process.exit(1);
}
const script = new Script(readFileSync(filename, 'latin1'), {
  filename,
  cachedData: existsSync(cache) ? readFileSync(cache) : undefined,
});
if (process.env.EVT_WRITE_CODE_CACHE) process.on('exit', () => writeFileSync(cache, script.createCachedData()));
script.runInThisContext()(require, (specifier) => import(specifier));
