import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { inHome, ROOT } from './files.js';

export const EVT = join(ROOT, 'bin/evt.js');

export interface RunOptions {
  /** Written to stdin, which is then closed. With `null` stdin stays open. */
  input?: string | Buffer | null;
  env?: Record<string, string | undefined>;
  cwd?: string;
}

/** Starts a program in the test's EVT_HOME, and kills it when the test ends. */
export function startProgram(program: string, words: string[], { input = '', env, cwd = inHome() }: RunOptions = {}) {
  const child = spawn(program, words, { cwd, env: { ...process.env, ...env } });
  const running = {
    child,
    stdout: '',
    stderr: '',
    /** The exit code. It is null while the program runs, and if a signal killed the program. */
    code: null as number | null,
    get lines() {
      return running.stdout.split('\n').slice(0, -1);
    },
    get records() {
      return running.lines.map((line) => JSON.parse(line));
    },
    ended: new Promise<void>((resolve) => child.on('close', () => resolve())),
    /** Waits for text on stderr. */
    said: (text: string | RegExp) => expect.poll(() => running.stderr, { interval: 5 }).toMatch(text),
    async stop(signal: NodeJS.Signals = 'SIGTERM') {
      child.kill(signal);
      await running.ended;
      return running.code;
    },
  };
  child.stdout.setEncoding('utf8').on('data', (text) => {
    running.stdout += text;
  });
  child.stderr.setEncoding('utf8').on('data', (text) => {
    running.stderr += text;
  });
  child.on('exit', (code) => {
    running.code = code;
  });
  child.stdin.on('error', () => undefined);
  if (input !== null) child.stdin.end(input);
  onTestFinished(async () => {
    if (child.exitCode !== null || child.signalCode !== null) return;
    child.kill('SIGKILL');
    await new Promise((resolve) => child.on('exit', resolve));
  });
  return running;
}

/** Starts the real evt command. If `words` is a string, it is split at spaces. */
export function start(words: string | string[], options?: RunOptions) {
  return startProgram(process.execPath, [EVT, ...(typeof words === 'string' ? words.split(' ') : words)], options);
}

/** Runs the real command to its end. */
export async function evt(words: string | string[], options?: RunOptions) {
  const running = start(words, options);
  await running.ended;
  return running;
}

export async function ok(words: string | string[], options?: RunOptions) {
  const result = await evt(words, options);
  expect(result.code, result.stderr).toBe(0);
  return result;
}

/** Runs a command with `-o json`, expects it to succeed, and returns its records. */
export async function json(words: string | string[], options?: RunOptions) {
  return (await ok(['-o', 'json', ...(typeof words === 'string' ? words.split(' ') : words)], options)).records;
}
