import type { Position } from '../../core/broker/log.js';
import { invalid, quoted } from '../../core/errors.js';

export interface LogPosition {
  commit: bigint;
  prepare: bigint;
}

/** Servers before 22.10 report this placeholder position for events that are read from a stream, not from `$all`. */
export const NO_POSITION = 2n ** 64n - 1n;

/** The position before every event, which is also the head of an empty log. */
export const ORIGIN: LogPosition = { commit: -1n, prepare: -1n };

export function formatPosition({ commit, prepare }: LogPosition): Position {
  return `C:${commit}/P:${prepare}`;
}

export function parsePosition(position: Position): LogPosition {
  const [, commit, prepare] = /^C:(-1|\d{1,19})\/P:(-1|\d{1,19})$/i.exec(position.trim()) ?? [];
  if (commit !== undefined && prepare !== undefined) return { commit: BigInt(commit), prepare: BigInt(prepare) };
  throw invalid(
    `${quoted(position)} is not a position on KurrentDB`,
    'Write it like C:4096/P:4096, as --meta shows it.',
  );
}

export function comparePositions(a: LogPosition, b: LogPosition): number {
  return Number(a.commit - b.commit || a.prepare - b.prepare);
}
