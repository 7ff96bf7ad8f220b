// Finds the processes of an event's earlier run by a variable in their environment, as a process id may be reused.
import { readdir, readFile } from 'node:fs/promises';
import { poll } from '../time/waiting.js';
import { killProcess } from './command-watchdog.js';

/** The variable whose value is the same for every run of one event in one subscription, and for no other. */
export const DELIVERY_VARIABLE = 'EVT_DELIVERY';

/** Lists the processes that have this value. Without Linux's /proc, it finds none. */
async function processesOf(delivery: string): Promise<number[]> {
  const found: number[] = [];
  for (const pid of (await readdir('/proc').catch(() => [])).map(Number)) {
    if (!pid || pid === process.pid) continue;
    const environment = await readFile(`/proc/${pid}/environ`, 'latin1').catch(() => '');
    if (environment.split('\0').includes(`${DELIVERY_VARIABLE}=${delivery}`)) found.push(pid);
  }
  return found;
}

/** Kills what an earlier worker left running for this delivery, and resolves once it has ended or the signal aborts. */
export async function endEarlierRun(delivery: string, signal: AbortSignal): Promise<void> {
  await poll(async () => {
    const pids = await processesOf(delivery);
    // A negative id names the group that the process leads, whose other members may have cleared their environment.
    for (const pid of pids) for (const target of [-pid, pid]) killProcess(target);
    return pids.length === 0 || undefined;
  }, signal);
}
