// Makes a checkout ready to run: installs what the build needs if that has not been done, and builds.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';

// For a global install from git, npm links the package's folder to its temporary clone, unpacks through that link, and
// then deletes the clone. Putting the empty folder back lets the install land where it should.
const installed = join(process.env.npm_config_global_prefix ?? '', 'lib/node_modules/evt-ops');
if (
  /_cacache.tmp.git-clone/.test(process.cwd()) &&
  existsSync(installed) &&
  realpathSync(installed) === process.cwd()
) {
  unlinkSync(installed);
  mkdirSync(installed);
}

// Installing builds too, as npm then runs this again. A global install from git comes here without dependencies.
const [program, ...words] = existsSync('node_modules/esbuild')
  ? [process.execPath, 'scripts/build.js']
  : [process.execPath, process.env.npm_execpath, 'ci', '--include=dev', '--global=false', '--loglevel=error'];
process.exitCode = spawnSync(program, words, { stdio: ['ignore', 2, 2] }).status ?? 1;
