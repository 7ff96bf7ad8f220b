import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { inject } from 'vitest';
import { inHome, ROOT } from './files.js';

/**
 * Makes the test's EVT_HOME a project with the packed package installed and the examples copied in. Only the package's
 * declared dependencies are linked beside it. Returns the environment in which `evt` is that package's command.
 */
export function installPackage() {
  const modules = inHome('node_modules');
  const installed = join(modules, 'evt-ops');
  const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  mkdirSync(installed, { recursive: true });
  execFileSync('tar', ['-xzf', inject('tarball'), '-C', installed, '--strip-components=1']);
  for (const name of [...Object.keys(manifest.dependencies), '@types/node']) {
    mkdirSync(dirname(join(modules, name)), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules', name), join(modules, name));
  }
  mkdirSync(join(modules, '.bin'));
  symlinkSync(join(installed, manifest.bin.evt), join(modules, '.bin/evt'));
  cpSync(join(ROOT, 'examples'), inHome('examples'), { recursive: true });
  return { PATH: [join(modules, '.bin'), dirname(process.execPath), process.env.PATH].join(delimiter) };
}
