import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { startProgram } from '../support/cli.js';
import { inHome, ROOT } from '../support/files.js';

it.each([
  ['sqs://eu-west-1', 'npm install @aws-sdk/client-sqs @aws-sdk/client-eventbridge @aws-sdk/client-lambda'],
  ['kurrentdb://127.0.0.1:1', 'npm install @kurrent/kurrentdb-client'],
])('gives the command that installs the client for %s', async (url, command) => {
  for (const path of ['bin', 'dist/cli.cjs']) cpSync(join(ROOT, path), inHome('evt', path), { recursive: true });
  const running = startProgram(process.execPath, [inHome('evt/bin/evt.js'), 'sub', 'list', '--url', url], {
    env: { NODE_PATH: '' },
  });
  await running.ended;
  expect([running.code, running.stderr]).toEqual([2, expect.stringContaining(command)]);
});
