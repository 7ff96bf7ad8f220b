import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { expect, it, onTestFinished, vi } from 'vitest';
import type { Codec } from '../../src/core/codecs/codec.js';
import { loadCodec } from '../../src/core/codecs/load.js';
import { edited, itWithPython, PYTHON } from '../support/codecs.js';
import { inHome, linesInHome, ROOT, writeInHome } from '../support/files.js';

/** Answers with the body's text, unless the text asks for a fault. It notes its process id when it starts. */
const SCRIPT = `const fs = require('node:fs');
fs.appendFileSync(process.env.EVT_HOME + '/started', process.pid + '\\n');
const say = (answer) => fs.writeSync(1, JSON.stringify(answer) + '\\n');
let held;
setInterval(() => {}, 1000);
require('node:readline').createInterface({ input: process.stdin }).on('line', (line) => {
  const { id, decode } = JSON.parse(line);
  const data = atob(decode);
  if (data === 'die') { fs.writeSync(2, 'a trace\\nValueError: bad body\\n'); process.exit(3); }
  if (data === 'hang') Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  if (data === 'garbage') fs.writeSync(1, 'debug output\\n');
  if (data === 'hold') return (held = { id, data });
  say(data === 'refuse' ? { id, error: 'not mine' } : { id, data });
  if (data === 'twice') say({ id, data });
  if (data === 'release') say(held);
  if (data === 'last') process.exit(0);
});`;

const script = () => `${process.execPath} ${writeInHome('codec.cjs', SCRIPT)}`;

async function load(command = script()) {
  const codec = await loadCodec(`exec:${command}`, {});
  onTestFinished(() => codec.close?.());
  return codec;
}

const outcome = (codec: Codec, text: string) =>
  Promise.resolve(codec.decode(Buffer.from(text))).then(
    (json) => JSON.parse(String(json)),
    ({ message }) => `! ${message}`,
  );
const outcomes = (codec: Codec, ...texts: string[]) => Promise.all(texts.map((text) => outcome(codec, text)));

/** A process that has ended may stay listed until its new parent collects it. */
async function isRunning(pid: string) {
  const { stdout } = await promisify(execFile)('ps', ['-o', 'stat=', '-p', pid]).catch(() => ({ stdout: 'Z' }));
  return !stdout.trim().startsWith('Z');
}

function useFakeClock() {
  vi.useFakeTimers({ toFake: ['Date', 'setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
}

itWithPython("decodes and encodes through the manual's script", async () => {
  const page = readFileSync(join(ROOT, 'docs/reference/formats.md'), 'utf8');
  const codec = await load(`${PYTHON} ${writeInHome('codec.py', /```python\n(.*?)```/s.exec(page)?.[1] as string)}`);
  const body = Buffer.from('18446744073709551615|Zoë');
  expect(String(await codec.decode(body))).toBe('{"id":18446744073709551615,"name":"Zo\\u00eb"}');
  expect(String(await edited(codec, body, { name: '"Léa"' }))).toBe('18446744073709551615|Léa');
  expect(await outcome(codec, 'other')).toContain('! not enough values');
});

it('pipelines requests to one process, matches answers by id, and ends the process on close', async () => {
  const codec = await load();
  const texts = ['hold', ...Array.from({ length: 2000 }, (_, index) => `body ${index}`), 'release'];
  expect(await outcomes(codec, ...texts, 'refuse')).toEqual([...texts, '! not mine']);
  const [pid, ...others] = linesInHome('started');
  expect(others).toEqual([]);
  const waiting = outcome(codec, 'hold');
  await codec.close?.();
  expect(await waiting).toBe('! the command has been ended');
  await expect.poll(() => isRunning(pid)).toBe(false);
});

it('fails only the message on which the command dies or writes garbage', async () => {
  expect(await outcomes(await load(), 'a', 'die', 'b', 'garbage', 'twice', 'c', 'last', 'd')).toEqual([
    'a',
    '! the command exited with 3: ValueError: bad body',
    'b',
    '! the command wrote "debug output", which is not an answer to a request',
    ...['twice', 'c', 'last', 'd'],
  ]);
});

it('fails only the message on which the command hangs', async () => {
  useFakeClock();
  const codec = await load();
  const [first, ...rest] = ['a', 'hang', 'b'].map((text) => outcome(codec, text));
  expect(await first).toBe('a');
  vi.advanceTimersByTime(10_000);
  expect(await Promise.all(rest)).toEqual(['! the command gave no answer in 10 seconds', 'b']);
});

it('fails every waiting message at once if the command never answers', async () => {
  useFakeClock();
  const waiting = outcomes(await load('cat >/dev/null'), 'a', 'b');
  vi.advanceTimersByTime(10_000);
  expect(await waiting).toEqual(Array(2).fill(expect.stringContaining('it must flush its output')));
});

it('starts a broken command only a few times, and again after some seconds', async () => {
  useFakeClock();
  const codec = await load(`echo >>${inHome('started')}; evt-absent-command`);
  const failure = expect.stringMatching(/^! the command exited with 127: .*evt-absent-command/);
  expect(await outcomes(codec, ...Array(100).fill('a'))).toEqual(Array(100).fill(failure));
  expect([await outcome(codec, 'a'), linesInHome('started').length]).toEqual([failure, 3]);
  vi.advanceTimersByTime(10_000);
  expect([await outcome(codec, 'a'), linesInHome('started').length]).toEqual([failure, 4]);
});

it('lets a program exit without closing it, and ends the command then', async () => {
  const contents = `import { loadCodec } from './src/core/codecs/load.ts';
    const codec = await loadCodec(process.argv[2], {});
    console.log(String(await codec.decode(Buffer.from('a'))));`;
  const outfile = inHome('stdin.mjs');
  await build({
    stdin: { contents, resolveDir: ROOT },
    outdir: inHome(),
    outExtension: { '.js': '.mjs' },
    bundle: true,
    // As in the SDK's build, splitting leaves the other codecs and their libraries unloaded.
    splitting: true,
    platform: 'node',
    format: 'esm',
    packages: 'external',
  });
  expect((await promisify(execFile)(process.execPath, [outfile, `exec:${script()}`])).stdout).toBe('"a"\n');
  await expect.poll(() => isRunning(linesInHome('started')[0])).toBe(false);
});
