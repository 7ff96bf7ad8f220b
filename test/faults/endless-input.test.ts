import { expect, it } from 'vitest';
import { EVT, startProgram } from '../support/cli.js';

/** Node 24 reserves half of this much virtual memory at startup. */
const MEMORY_CAP_KIB = 1024 * 1024;
const ENDLESS = {
  'a string': `{ printf '{"type":"A.b","data":"'; tr '\\0' x < /dev/zero; }`,
  'open arrays': `tr '\\0' '[' < /dev/zero`,
  'a number': `{ printf '{"type":"A.b","data":'; tr '\\0' 1 < /dev/zero; }`,
  zeros: 'cat /dev/zero',
};
const READERS = ['publish --file -', 'publish A.b --data @-', 'dlq import --yes', 'apply --file -', 'wait --file -'];

it.each(READERS)('evt %s refuses input that never ends, under a memory cap', async (words) => {
  for (const [shape, source] of Object.entries(ENDLESS)) {
    const script = `ulimit -d ${MEMORY_CAP_KIB}; ${source} 2> /dev/null | "${process.execPath}" "${EVT}" ${words}`;
    const run = startProgram('bash', ['-c', script]);
    await run.ended;
    expect(run, shape).toMatchObject({ code: 2, stdout: '', stderr: expect.stringMatching(/^evt: .*\n(.*\n)?$/) });
  }
});

it.each(['serve --port 0 --tls-cert /dev/zero --tls-key /dev/zero', 'status --url nats://127.0.0.1:1?creds=/dev/zero'])(
  'evt %s refuses a small file that never ends',
  async (words) => {
    const run = startProgram('bash', ['-fc', `ulimit -d ${MEMORY_CAP_KIB}; "${process.execPath}" "${EVT}" ${words}`]);
    await run.ended;
    expect(run).toMatchObject({ code: 2, stderr: expect.stringContaining('over the limit of 4 MiB') });
  },
);
