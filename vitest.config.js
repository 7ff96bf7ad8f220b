import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.{ts,tsx}'],
    globalSetup: ['test/support/pack.ts'],
    setupFiles: ['test/support/setup.ts'],
    // Tests wait for conditions, so these limits are only ever reached by a failure.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 60_000, interval: 20 } },
    maxWorkers: 3,
  },
});
