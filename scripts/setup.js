// Makes a checkout ready to run: installs the dependencies if they are missing, and builds.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';

const isInstalled = existsSync('node_modules/esbuild');
if (!isInstalled && process.env.npm_config_global === 'true') {
  // For a git URL, npm's inner install is global too, and wipes the folder that the outer install is filling.
  console.error(
    'npm cannot build evt during a global install. Run: npm install --global "$(npm pack --silent GIT_URL)"',
  );
  console.error('In a checkout, run npm install first.');
  process.exit(1);
}
// An install also builds, because npm runs this script again afterwards.
const words = isInstalled
  ? ['scripts/build.js']
  : [process.env.npm_execpath, 'ci', '--include=dev', '--loglevel=error'];
process.exitCode = spawnSync(process.execPath, words, { stdio: ['ignore', 2, 2] }).status ?? 1;
