import { describe, expect, it } from 'vitest';
import { FULL_BROKERS } from '../support/brokers.js';
import { json, startProgram } from '../support/cli.js';
import { installPackage } from '../support/package.js';

describe.each(FULL_BROKERS)('the examples, from the packed package, on %s', (_, freshUrl) => {
  async function runExample(program: string, file: string) {
    const env = { ...installPackage(), EVT_URL: await freshUrl() };
    const example = startProgram(program, [`examples/${file}`], { env });
    await example.ended;
    expect(example.code, example.stderr).toBe(0);
    return { example, env };
  }

  it('takes orders through the pipeline, retrying one and dead-lettering another', async () => {
    const { example, env } = await runExample('node', 'order-pipeline/pipeline.mjs');
    expect(example.lines.sort()).toEqual([
      'Emailed about order-1 (checkout-order-1)',
      'Emailed about order-2 (checkout-order-2)',
    ]);
    expect(await json('dlq list', { env })).toMatchObject([
      { subscription: 'billing', error: 'order-3 has no total', attempts: 1 },
    ]);
  });

  it('undoes the steps of a saga that fails', async () => {
    const { example } = await runExample('node', 'saga/saga.mjs');
    expect(example.lines).toEqual([
      ...['flight booked', 'hotel booked', 'car booked', 'Trip.confirmed'].map((line) => `trip-1: ${line}`),
      ...['flight booked', 'hotel booked', 'hotel cancelled', 'flight cancelled', 'Trip.abandoned'].map(
        (line) => `trip-2: ${line}`,
      ),
    ]);
  });

  it('answers requests from a Python worker', async () => {
    const { example } = await runExample('sh', 'python-worker/run.sh');
    expect(example.lines[0]).toBe('{"cents":2500}');
    expect(example.lines.at(-1)).toMatch(/pricing +Price\.quote .* 1 +Unknown sku Z9/);
  });
});
