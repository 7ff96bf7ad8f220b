import { chmodSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, it } from 'vitest';
import { resolveTarget } from '../../src/brokers/contexts.js';
import { findSubscription } from '../../src/core/subscriptions/find.js';
import { open } from '../support/broker.js';
import { EVT, start, startProgram } from '../support/cli.js';
import { inHome, ROOT, writeInHome } from '../support/files.js';

/** Masks counts, times and the operator, which differ from run to run. */
const normalize = (text: string) =>
  text
    .replace(/\S+@\S+/g, 'WHO')
    .replace(/\b\d+(?:[smh]\d*)*\b/g, 'N')
    .replace(/ +/g, ' ');

it("takes the demo's shop from an alert to a verified replay, by the runbook's own commands", async () => {
  const shop = start('demo --shop-only', { input: null });
  await expect.poll(() => shop.stdout).toBe('open\n');
  const broker = await open(resolveTarget({ context: 'demo' }).url);
  await expect.poll(async () => (await findSubscription(broker, 'billing')).dead).toBeGreaterThanOrEqual(24);
  chmodSync(writeInHome('bin/evt', `#!/bin/sh\nexec "${process.execPath}" "${EVT}" "$@"\n`), 0o755);
  const env = { PATH: inHome('bin') + delimiter + process.env.PATH };

  const blocks = [...readFileSync(join(ROOT, 'docs/guides/runbook.md'), 'utf8').matchAll(/```(sh|text)\n(.*?)\n```/gs)];
  expect(blocks.length).toBeGreaterThan(10);
  let printed = '';
  for (const [, kind, text] of blocks) {
    for (const line of text.split('\n')) {
      if (kind === 'text') {
        expect(normalize(printed)).toContain(normalize(line));
        continue;
      }
      const run = startProgram('bash', ['-o', 'pipefail', '-c', line], { env });
      await run.ended;
      expect(run.code, `${line}\n${run.stderr}`).toBe(Number(/# exits (\d)/.exec(line)?.[1] ?? 0));
      printed = run.stdout;
    }
  }
  const rehearsed = await findSubscription(await open(`sqlite:${inHome('rehearsal.db')}`), 'billing');
  expect([rehearsed.handled >= 24, rehearsed.dead]).toEqual([true, 0]);
});
