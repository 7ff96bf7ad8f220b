import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import type { Codec } from '../../src/core/codecs/codec.js';
import { compactJson } from '../../src/core/json/compact.js';
import { parsePath, setValue } from '../../src/core/json/edit.js';
import { inHome } from './files.js';
import { PROGRAMS } from './programs.js';

export const PYTHON = PROGRAMS["Python's codecs"] as string;

/** Declares a test that needs Python's implementations of the formats. */
export const itWithPython = it.skipIf(!PYTHON);

const PRELUDE = `import sys, io, json
given = [bytes.fromhex(line) for line in sys.stdin.read().splitlines()]
def give(body): print((body.encode() if isinstance(body, str) else bytes(body)).hex())
`;

/** Runs a script in the test's folder. The script finds `bodies` in `given`, and returns bodies by calling `give`. */
export async function python(script: string, ...bodies: Buffer[]): Promise<Buffer[]> {
  const run = promisify(execFile)(PYTHON, ['-c', PRELUDE + script], { cwd: inHome(), maxBuffer: 2 ** 28 });
  run.child.stdin?.end(bodies.map((body) => `${body.toString('hex')}\n`).join(''));
  const lines = (await run).stdout.split('\n').slice(0, -1);
  return lines.map((line) => Buffer.from(line, 'hex'));
}

export const hex = (text: string) => Buffer.from(text.replaceAll(' ', ''), 'hex');

/** Decodes a body, sets each path to the given JSON text, and encodes the result against the body. */
export async function edited(codec: Codec, body: Buffer, changes: Record<string, string>): Promise<Buffer> {
  let json = (await codec.decode(body)).toString();
  for (const [path, value] of Object.entries(changes)) json = setValue(json, parsePath(path), value);
  return codec.encode(Buffer.from(json), body);
}

/** Checks that a damaged copy of a body either throws a plain reason, or gives compact JSON that encodes back. */
export function expectDamageIsHandled(codec: Codec, body: Buffer) {
  const offset = fc.nat(body.length - 1);
  const damage = fc.tuple(fc.array(fc.tuple(offset, fc.nat(255)), { maxLength: 3 }), fc.option(offset, { freq: 2 }));
  const whole = codec.decode(body);
  const property = fc.property(damage, ([changes, length]) => {
    const damaged = Buffer.from(body);
    for (const [at, byte] of changes) damaged[at] = byte;
    const input = damaged.subarray(0, length ?? body.length);
    let decoded: Buffer;
    try {
      decoded = codec.decode(input) as Buffer;
    } catch (error) {
      expect((error as Error).name, (error as Error).stack).toMatch(/^(Evt)?Error$/);
      return;
    }
    if (codec.kind === 'format') expect(compactJson(decoded).bytes.equals(decoded)).toBe(true);
    expect((codec.decode(codec.encode(decoded, input) as Buffer) as Buffer).equals(decoded)).toBe(true);
  });
  fc.assert(property, { numRuns: Number(process.env.EVT_TEST_DAMAGE_RUNS ?? 500) });
  expect(codec.decode(body)).toEqual(whole);
}
