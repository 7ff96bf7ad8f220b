import { EvtError, fileProblem } from '../../../core/errors.js';

const DAMAGED =
  'Stop what uses it, and move it away with its -wal and -shm files. Then put a backup in its place, or start afresh.';
const ELSEWHERE = 'Check its permissions, or choose another place with EVT_HOME or --url sqlite:PATH.';

const PROBLEMS: [code: string, problem: string, hint: string][] = [
  ['SQLITE_BUSY', 'another process keeps it locked', 'Close whatever holds a transaction open on it, then try again.'],
  ['SQLITE_NOTADB', 'it is not a database, or is damaged', DAMAGED],
  ['SQLITE_CORRUPT', 'it is damaged or cut short', DAMAGED],
  ['SQLITE_FULL', 'the disk is full', 'Free some space, then try again.'],
  ['SQLITE_IOERR', 'the disk gave an error, and may be full', 'Check the disk and its free space, then try again.'],
  ['SQLITE_READONLY', 'it or its folder is not writable', ELSEWHERE],
  ['SQLITE_CANTOPEN', 'it cannot be opened for writing', ELSEWHERE],
  ['SQLITE_PERM', 'permission denied', ELSEWHERE],
];

function codeOf(error: unknown): string {
  return String((error as { code?: unknown } | undefined)?.code);
}

export function isBusy(error: unknown): boolean {
  return /^SQLITE_(BUSY|PROTOCOL)/.test(codeOf(error));
}

export function isWriteRefused(error: unknown): boolean {
  return /^SQLITE_(FULL|IOERR|READONLY|CANTOPEN|PERM)/.test(codeOf(error));
}

export function isDamage(error: unknown): boolean {
  return /^SQLITE_(CORRUPT|NOTADB)/.test(codeOf(error));
}

export function unusable(path: string, problem: string, hint: string, cause?: unknown): EvtError {
  const facts = isDamage(cause) ? { damaged: true } : isWriteRefused(cause) ? { unwritable: true } : undefined;
  return new EvtError('unreachable', `Cannot use the store ${path}: ${problem}`, { hint, cause, facts });
}

export function translate(error: unknown, path: string): unknown {
  const known = PROBLEMS.find(([code]) => codeOf(error).startsWith(code));
  if (known) return unusable(path, known[1], known[2], error);
  return (error as NodeJS.ErrnoException | undefined)?.syscall
    ? unusable(path, fileProblem(error), ELSEWHERE, error)
    : error;
}
