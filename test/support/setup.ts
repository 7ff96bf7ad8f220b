import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { beforeEach, onTestFinished } from 'vitest';

for (const name of Object.keys(process.env)) {
  if (/^(EVT_(?!CONFORMANCE_DIR|TEST_)|AWS_|NATS_|NO_COLOR$|FORCE_COLOR$|NODE_EXTRA_CA_CERTS$)/.test(name))
    delete process.env[name];
}
Object.assign(process.env, {
  TZ: 'UTC',
  EVT_HOME: join(tmpdir(), 'evt-test-outside-a-test'),
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_ACCESS_KEY_ID: 'test',
  AWS_SECRET_ACCESS_KEY: 'test',
  AWS_ENDPOINT_URL: 'http://127.0.0.1:1',
});
fc.configureGlobal({ seed: 2027, numRuns: 300 });

// Each test has its own EVT_HOME. Clean-ups run last to first, so the folder outlives whatever the test starts.
beforeEach(() => {
  const home = mkdtempSync(join(tmpdir(), 'evt-test-'));
  process.env.EVT_HOME = home;
  onTestFinished(() => rmSync(home, { recursive: true, force: true, maxRetries: 5 }));
});
