import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { FULL_BROKERS } from '../support/brokers.js';
import { EVT, ok, start, startProgram } from '../support/cli.js';

const TAIL = `"${process.execPath}" "${EVT}" tail --from beginning`;

describe('evt tail on an idle log', () => {
  it.each(FULL_BROKERS)('ends when the reader of its pipe does, on %s', async (_, fresh) => {
    const env = { EVT_URL: await fresh() };
    await ok('publish A.b --id only', { env });
    const shell = startProgram('bash', ['-o', 'pipefail', '-c', `${TAIL} | head -n1`], { env });
    await shell.ended;
    expect(shell).toMatchObject({ code: 0, records: [{ id: 'only' }], stderr: expect.stringMatching(/^Tailing.*\n$/) });
  });

  it('ends when a parent process closes the socket that it reads from', async () => {
    const tail = start('tail');
    await tail.said('Tailing');
    tail.child.stdout.destroy();
    await tail.ended;
    expect(tail.code).toBe(0);
  });

  it.runIf(process.platform === 'linux')('follows an open pipe, and lets go of it when killed', async () => {
    // The parent never reaps evt, like a program that reads to the end of the pipe before it waits.
    const script = `{ ${TAIL} 2> /dev/null & echo $! >&2; exec cat > /dev/null; } | { cat; echo closed >&2; }`;
    const shell = startProgram('bash', ['-c', script], { input: null });
    await shell.said(/^\d+\n/);
    const pid = Number.parseInt(shell.stderr, 10);
    await expect.poll(() => readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8')).not.toBe('');
    await ok('publish A.b --id later');
    await expect.poll(() => shell.records).toMatchObject([{ id: 'later' }]);
    process.kill(pid, 'SIGKILL');
    await shell.said('closed');
  });
});
