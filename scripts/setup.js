// Makes a checkout ready to run: installs if that has not been done, and builds.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';

// Installing builds too, through the prepare script.
const [program, ...words] = existsSync('node_modules/esbuild')
  ? [process.execPath, 'scripts/build.js']
  : [process.execPath, process.env.npm_execpath, 'ci', '--include=dev', '--loglevel=error'];
process.exitCode = spawnSync(program, words, { stdio: ['ignore', 2, 2] }).status ?? 1;
