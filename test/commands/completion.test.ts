import { chmodSync, existsSync } from 'node:fs';
import { delimiter } from 'node:path';
import { spawn } from '@lydell/node-pty';
import { describe, expect, it, onTestFinished } from 'vitest';
import { subscribe } from '../support/broker.js';
import { EVT, ok } from '../support/cli.js';
import { withDead } from '../support/dead-letters.js';
import { inHome, linesInHome, writeInHome } from '../support/files.js';
import { PROGRAMS } from '../support/programs.js';

async function offered(line: string) {
  return (await ok(['__complete', '--', ...line.split(' ')])).lines.map((answer) => answer.split('\t')[0]);
}

describe('completion', () => {
  it('offers verbs, flags, choices and live names', async () => {
    await withDead(1);
    const expected = {
      'dlq re': ['replay'],
      'dlq replay --ve': ['--verify', '--version'],
      '-o j': ['json'],
      '--yes dlq replay ': ['billing'],
      'sub pause b': ['billing'],
      'sub create b': [],
      'tail $.O': ['$.Order.created', '$.Order.*'],
      'publish ': ['Order.created'],
      'status --context=d': ['--context=demo'],
      'dlq show ': [expect.stringMatching(/^dl-/)],
      'dlq replay billing --group ': [expect.stringMatching(/^[0-9a-f]{8}$/)],
      'sub pause --url sqlite:none.db ': [],
      'sub pause --context none ': [],
      _: [],
    };
    for (const [line, words] of Object.entries(expected)) expect(await offered(line), line).toEqual(words);
    expect(existsSync(inHome('none.db'))).toBe(false);
  });
});

const SHELLS = {
  bash: { words: ['--norc', '--noprofile'], load: 'eval "$(evt completion bash)"' },
  zsh: { words: ['-f'], load: 'eval "$(evt completion zsh)"' },
  fish: { words: ['--no-config'], load: 'evt completion fish | source' },
};

describe.each(Object.entries(SHELLS))('in %s', (shell, { words, load }) => {
  const program = PROGRAMS[shell];

  it.skipIf(!program)('completes a name as one word, and runs nothing that is in it', async () => {
    const awkward = `night shift:$(touch pwned)'s`;
    await subscribe(await withDead(1), awkward);
    // This stand-in for evt passes completion requests to the real command, and otherwise records its last argument.
    const script = `#!/bin/sh\ncase $1 in __complete|completion) exec "${process.execPath}" "${EVT}" "$@";; esac\nfor last; do :; done\nprintf '%s\\n' "$last" >> ran\n`;
    chmodSync(writeInHome('bin/evt', script), 0o755);
    writeInHome('letters.jsonl', '');
    const env = {
      ...process.env,
      HOME: inHome(),
      XDG_CONFIG_HOME: inHome(),
      XDG_DATA_HOME: inHome(),
      PATH: inHome('bin') + delimiter + process.env.PATH,
    };
    const pty = spawn(program, words, { name: 'xterm', cwd: inHome(), env });
    const ended = new Promise((resolve) => pty.onExit(resolve));
    // fish asks what the terminal is, and waits for the answer.
    pty.onData((text) => text.includes('\x1b[0c') && pty.write('\x1b[?62c'));
    onTestFinished(async () => {
      pty.kill('SIGKILL');
      await ended;
    });
    const enter = async (keys: string) => {
      const { length } = linesInHome('ran');
      pty.write(`${keys}\r`);
      await expect.poll(() => linesInHome('ran').length).toBe(length + 1);
      return linesInHome('ran').at(-1);
    };
    await enter(`${load}; evt loaded`);
    expect(await enter('evt dlq repl\t')).toBe('replay');
    expect(await enter('evt sub pause ni\t')).toBe(awkward);
    expect(await enter('evt sub pause night\\ shift:\t')).toBe(awkward);
    expect(await enter('evt status --context=de\t')).toBe('--context=demo');
    expect(await enter('evt dlq import lett\t')).toBe('letters.jsonl');
    expect(existsSync(inHome('pwned'))).toBe(false);
    if (shell === 'zsh') expect(await enter('evt tail $.Order.*')).toBe('$.Order.*');
  });
});
