import { existsSync, readFileSync } from 'node:fs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { killProcess } from '../../src/core/delivery/command-watchdog.js';
import { drained, fill, open, subscribe } from '../support/broker.js';
import { FULL_BROKERS } from '../support/brokers.js';
import { ok, start } from '../support/cli.js';
import { linesInHome } from '../support/files.js';

/** A process that has ended has no environment, even while it waits to be reaped. */
function isRunning(pid: number): boolean {
  try {
    return readFileSync(`/proc/${pid}/environ`).length > 0;
  } catch {
    return false;
  }
}

/** Starts a worker on one event, and returns it with the process id that its command writes. */
async function startWorker(command: string, url?: string) {
  const broker = await open(url);
  await subscribe(broker, 's', { settings: { ordered: true } });
  await fill(broker, 1);
  const worker = start(['sub', 'run', 's', '--exec', command], { env: { EVT_URL: url } });
  await expect.poll(() => linesInHome('pid')).toHaveLength(1);
  const pid = Number(linesInHome('pid')[0]);
  onTestFinished(() => void (isRunning(pid) && killProcess(pid)));
  return { broker, worker, pid };
}

describe.skipIf(!existsSync('/proc/self/environ'))('when a worker with --exec is killed', () => {
  it('its command ends, with the children of that command', async () => {
    const { worker, pid } = await startWorker('sleep 600 & echo $! > pid; wait');
    await worker.stop('SIGKILL');
    await expect.poll(() => isRunning(pid)).toBe(false);
  });

  it('a background process of a command that had finished lives on', async () => {
    const command =
      '[ $EVT_ID = 1 ] || { echo $$ > second; exec sleep 600; }; sleep 600 >/dev/null 2>&1 & echo $! > pid';
    const { broker, worker, pid } = await startWorker(command);
    await drained(broker, 's');
    await ok('publish A.b');
    await expect.poll(() => linesInHome('second')).toHaveLength(1);
    await worker.stop('SIGKILL');
    await expect.poll(() => isRunning(Number(linesInHome('second')[0]))).toBe(false);
    await ok('sub run s --exec true --drain');
    expect(isRunning(pid)).toBe(true);
  });

  it.each(FULL_BROKERS)('on %s, the next worker first ends what left the process group', async (_, freshUrl) => {
    const url = await freshUrl();
    const { worker, pid } = await startWorker(
      `setsid sh -c 'echo $$ > pid; exec sleep 600' >/dev/null 2>&1 & wait`,
      url,
    );
    await worker.stop('SIGKILL');
    expect(isRunning(pid)).toBe(true);
    const next = await ok(['sub', 'run', 's', '--drain', '--exec', `cat /proc/${pid}/environ 2>/dev/null | wc -c`], {
      env: { EVT_URL: url },
    });
    expect(next.lines).toEqual(['0']);
  });
});
