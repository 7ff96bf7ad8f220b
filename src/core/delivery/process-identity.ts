import { existsSync, readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import type { WorkerInfo } from '../broker/subscriptions.js';
import { newId } from '../events/prepare.js';

let space: string | undefined;

/** Identifies the PID namespace. Containers on one host may share a store and a host name, but not process ids. */
function processSpace(): string {
  space ??= existsSync('/proc/self/ns/pid')
    ? `${readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim()} ${readlinkSync('/proc/self/ns/pid')}`
    : hostname();
  return space;
}

export function newWorkerInfo(): WorkerInfo {
  return { id: newId(), host: hostname(), pid: process.pid, startedAt: Date.now(), processSpace: processSpace() };
}

/** Returns true only if a worker in this PID namespace has certainly exited, so its leases can be freed early. */
export function hasExited(worker: WorkerInfo): boolean {
  if (worker.processSpace !== processSpace() || worker.pid === process.pid) return false;
  try {
    return !process.kill(worker.pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH';
  }
}
