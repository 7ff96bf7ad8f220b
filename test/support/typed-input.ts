import { expect } from 'vitest';

export const withFilter = (words: string, where: string) => [...words.split(' '), '--where', where];

/** Matches the result of a command that exits with this code and has this text on stderr. */
export const saying = (code: number, text: string) => ({ code, stderr: expect.stringContaining(text) });
