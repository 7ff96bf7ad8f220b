import { describe, expect, it } from 'vitest';
import { publish } from '../../src/core/publishing/publish.js';
import { event, fill, idsTo, open } from '../support/broker.js';
import { EVT, json, ok, start, startProgram } from '../support/cli.js';
import { writeInHome } from '../support/files.js';
import { inTerminal } from '../support/terminal.js';

describe('evt tail', () => {
  it('prints an event that is published the moment it says Tailing', async () => {
    const broker = await open();
    for (const id of idsTo(5)) {
      const tail = start('tail $.Order.* --count 1');
      tail.child.stderr.once('data', () =>
        publish(broker, [event(`other ${id}`, { type: 'User.created' }), event(id)]),
      );
      await tail.ended;
      expect([tail.code, tail.records, tail.stderr]).toMatchObject([
        0,
        [{ id }],
        expect.stringMatching(/^Tailing Order\.\* on sqlite:/),
      ]);
    }
  });

  it('prints all of 200,000 events in order after its reader has stalled', async () => {
    const broker = await open();
    await fill(broker, 1000);
    const tail = start('tail --from beginning --count 200000 -o data');
    tail.child.stdout.pause();
    await tail.said('Tailing');
    await fill(broker, 200_000);
    tail.child.stdout.resume();
    await tail.ended;
    expect(
      tail.stdout ===
        idsTo(200_000)
          .map((id) => `{"n":"${id}"}\n`)
          .join(''),
    ).toBe(true);
  });

  it('ends on Ctrl-C while its reader is stalled', async () => {
    await fill(await open(), 20_000);
    const readOneByte = 'mkfifo pipe; exec 3<> pipe; (head -c 1 <&3 > /dev/null; echo stalled >&2) &';
    const tail = startProgram('bash', [
      '-c',
      `${readOneByte} exec "${process.execPath}" "${EVT}" tail --from beginning >&3`,
    ]);
    await tail.said('stalled');
    tail.child.kill('SIGINT');
    await expect.poll(() => tail.code).toBe(0);
  });

  it('ends quietly when its pipe closes', async () => {
    await fill(await open(), 20_000);
    const shell = startProgram('bash', [
      '-o',
      'pipefail',
      '-c',
      `"${process.execPath}" "${EVT}" tail --from beginning | head -1`,
    ]);
    await shell.ended;
    expect([shell.code, shell.lines.length, shell.stderr]).toEqual([0, 1, expect.stringMatching(/^Tailing.*\n$/)]);
  });

  it('carries on after a position from --meta, and pipes into publish', async () => {
    await fill(await open(), 5);
    const [second] = await json('tail --no-follow --meta --where data.n=2');
    expect(second).toEqual({
      position: '2',
      receivedAt: expect.stringMatching(/Z$/),
      streamVersion: null,
      event: expect.objectContaining({ id: '2' }),
    });
    const { stdout } = await ok(`tail --no-follow --from ${second.position}`);
    await ok('publish --url sqlite:copy.db', { input: stdout });
    expect((await json('tail --url sqlite:copy.db --last 9 --no-follow')).map(({ id }) => id)).toEqual(['3', '4', '5']);
  });

  it('hints at letter case, a missing wildcard and a pattern that the shell expanded', async () => {
    await ok('publish Order.created');
    writeInHome('notes.txt', '');
    const { stderr } = await ok('tail order.created Order notes.txt --no-follow');
    expect(stderr).toMatch(/Did you mean Order\.created\?\n.*Did you mean 'Order\.\*'\?\n.*shell may have expanded/);
  });

  it('shows controls as escapes and masks secrets on a terminal, but keeps JSON exact', async () => {
    writeInHome('config.json', '\uFEFF{"mask":["data.card.number"]}');
    const data = { text: '\x1b[2J\x07\r\x9b31m\u202e', password: 'hunter2', card: { number: '4242' } };
    await publish(await open(), [event(1, { data, subject: '\x1b]0;title\x07' })]);
    const shown = async (...flags: string[]) => {
      const terminal = inTerminal(['tail', '--no-follow', ...flags], { columns: 300, env: { NO_COLOR: '1' } });
      await terminal.ended;
      expect(terminal.raw.replaceAll('\r\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
      return terminal.lines[1];
    };
    expect(await shown()).toContain(
      String.raw`{"text":"\u001b[2J\u0007\r\u009b31m\u202e","password":"••••••","card":{"number":"••••••"}}`,
    );
    expect(await shown('--reveal')).toContain('hunter2');
    expect(JSON.parse(await shown('-o', 'json')).data).toEqual(data);
  });
});
