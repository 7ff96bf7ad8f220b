import { describe, expect, it } from 'vitest';
import { publish } from '../../src/core/publishing/publish.js';
import { event, failPending, fill, open, subscribe } from '../support/broker.js';
import { EVT, evt, json, ok, start, startProgram } from '../support/cli.js';
import { linesInHome, writeInHome } from '../support/files.js';
import { inTerminal } from '../support/terminal.js';

const run = (name: string, command: string, ...flags: string[]) => ['sub', 'run', name, '--exec', command, ...flags];

describe('from failure to replay', () => {
  it('retries, dead-letters and replays to the failed subscription only', async () => {
    await ok('sub create billing $.Order.* --initial-delay 10ms');
    await ok('sub create audit $.Order.*');
    const audit = start(run('audit', 'echo "$EVT_ID" >> audit.log'));
    await ok('publish Order.created --id o-1 --data {"p":1.10}');
    const failing = await evt(
      run('billing', 'echo "declined on try $EVT_ATTEMPT" >&2; exit 1', '--drain', '--fail-on-dead'),
    );
    expect([failing.code, failing.stderr]).toEqual([1, expect.stringContaining('0 succeeded, 1 dead')]);

    const [letter] = await json('dlq list');
    expect(letter).toMatchObject({
      subscription: 'billing',
      error: 'declined on try 3',
      attempts: 3,
      group: expect.any(String),
      event: { id: 'o-1' },
    });
    expect((await ok(`dlq show ${letter.id}`)).stdout).toMatch(/"p": 1\.10[\s\S]*try 1[\s\S]*try 2[\s\S]*try 3/);
    expect(await json('dlq replay billing --dry-run')).toMatchObject([{ selected: 1, replayed: 0 }]);
    expect(await evt('dlq replay billing')).toMatchObject({ code: 2, stderr: expect.stringContaining('--yes') });
    expect(await json('dlq replay billing --yes')).toEqual([{ selected: 1, replayed: 1, failed: 0 }]);

    expect((await ok(run('billing', 'cat', '--drain'))).stdout).toContain('"data":{"p":1.10}');
    await expect
      .poll(() => json('sub list'))
      .toMatchObject([
        { pending: 0, handled: 1 },
        { pending: 0, handled: 1, dead: 0 },
      ]);
    expect([await audit.stop(), linesInHome('audit.log')]).toEqual([0, ['o-1']]);
  });

  it('asks on a terminal, and acts on what it showed', async () => {
    const broker = await open();
    await subscribe(broker, 'billing');
    await fill(broker, 3);
    await failPending(broker, 'billing');
    const refusing = inTerminal(['dlq', 'purge']);
    await refusing.shows('Purge 3? [y/N]');
    refusing.type('\r');
    expect(await refusing.ended).toBe(1);

    const agreeing = inTerminal(['dlq', 'replay', 'billing']);
    await agreeing.shows('Replay 3? [y/N]');
    await fill(broker, 5);
    await failPending(broker, 'billing');
    agreeing.type('y\r');
    expect(await agreeing.ended).toBe(0);
    expect(await json('sub show billing')).toMatchObject([{ pending: 3, dead: 2 }]);
  });

  it('stops a table at 50 rows and says so, within the width of the terminal', async () => {
    const broker = await open();
    await subscribe(broker, 'billing');
    await fill(broker, 60);
    await failPending(broker, 'billing', () => `\x1b[2J${'注文完了📦'.repeat(30)}`);
    const terminal = inTerminal(['dlq', 'list'], { columns: 80, rows: 60 });
    await terminal.ended;
    expect(terminal.lines[1]).toMatch(/^dl-\d+ +billing +Order\.created .*\\u001b\[2J注文.*…$/);
    expect(terminal.lines[51]).toContain('50 of 60');
    expect(await json('dlq list')).toHaveLength(60);
  });
});

describe('evt sub', () => {
  it('pauses, seeks and deletes, changing nothing without --yes', async () => {
    await ok('publish A.b --count 3');
    await ok('sub create s A.*');
    expect(await json('sub pause s --reason deploy')).toMatchObject([{ active: false, pause: { reason: 'deploy' } }]);
    expect(await json('sub seek s --to beginning --dry-run')).toMatchObject([{ replayed: 3, skipped: 0 }]);
    for (const words of ['sub seek s --to beginning', 'sub delete s']) expect((await evt(words)).code).toBe(2);
    expect(await json('sub resume s')).toMatchObject([{ active: true, pending: 0 }]);
    await ok('--yes sub seek s --to 1h');
    expect(await json('sub list')).toMatchObject([
      { name: 's', patterns: ['A.*'], pending: 3, pendingExact: true, inFlight: 0, dead: 0, workers: 0 },
    ]);
    await ok('sub delete s --yes');
    expect(await json('sub list')).toEqual([]);
  });

  it('keeps a delay across restarts', async () => {
    await ok('sub create s *');
    const before = Date.now();
    await ok('publish A.b --delay 1500ms');
    const first = start(run('s', 'sleep 600'));
    await first.said('Running');
    await first.stop('SIGKILL');
    const { stdout } = await ok([
      'sub',
      'run',
      's',
      '--drain',
      '--module',
      writeInHome('h.mjs', 'export default () => console.log(Date.now())'),
    ]);
    expect(Number(stdout) - before).toBeGreaterThanOrEqual(1500);
  });
});

describe('evt sub run', () => {
  it('never lets event text reach the shell as code', async () => {
    const broker = await open();
    await subscribe(broker, 's');
    await publish(broker, [event('$(touch pwned) `touch pwned`\0', { type: 'A.b; touch pwned' })]);
    const { stdout } = await ok(run('s', 'echo "$EVT_ID|$EVT_TYPE"; ls', '--drain'));
    expect(stdout).toMatch(/^\$\(touch pwned\) `touch pwned`\uFFFD\|A\.b; touch pwned\n/);
    expect(stdout).not.toMatch(/^pwned$/m);
  });

  it('gives up at once on exit 65, and takes the headline of a trace as the error', async () => {
    await ok('sub create s *');
    await ok('publish A.b');
    await ok(run('s', `python3 -c '{}["sku"]' || exit 65`, '--drain'));
    expect(await json('dlq list')).toMatchObject([{ attempts: 1, error: "KeyError: 'sku'" }]);
  });

  it('kills a command that never ends, with all it started, and keeps only the end of a flood on stderr', async () => {
    await ok('sub create s * --timeout 2s --max-attempts 1');
    await ok('publish A.hang');
    await ok('publish A.flood');
    const command =
      'if [ $EVT_TYPE = A.hang ]; then sleep 600 & echo $! > pid; wait; else yes noise | head -c 20000000 >&2; echo the end >&2; exit 1; fi';
    await ok(run('s', command, '--drain'));
    expect((await json('dlq list --type A.hang'))[0].error).toBe('Timed out after 2s');
    expect((await ok('dlq list --type A.flood -o json')).stdout.length).toBeLessThan(3000);
    await expect.poll(async () => (await processState(linesInHome('pid')[0])).trim()).toMatch(/^Z?$/);
  });

  it('finishes what is in flight on SIGTERM, and hands back the rest', async () => {
    await ok('sub create s * --concurrency 2');
    await ok('publish A.b --count 5');
    const worker = start(run('s', 'echo in >> started; while [ ! -e go ]; do sleep 0.02; done'));
    await expect.poll(() => linesInHome('started')).toHaveLength(2);
    worker.child.kill('SIGTERM');
    await worker.said('Finishing');
    writeInHome('go', '');
    await worker.ended;
    expect([worker.code, await json('sub list')]).toMatchObject([
      0,
      [{ handled: 2, pending: 3, inFlight: 0, workers: 0 }],
    ]);
  });

  it("passes a handler's publish its broker, correlation and cause", async () => {
    const url = '--url sqlite:other.db';
    await ok(`sub create s A.b ${url}`);
    await ok(`publish A.b --id cause --correlation-id flow ${url}`);
    await ok(run('s', `"${process.execPath}" "${EVT}" publish A.effect`, '--drain', ...url.split(' ')));
    expect(await json(`tail A.effect --no-follow ${url}`)).toMatchObject([
      { causationid: 'cause', correlationid: 'flow' },
    ]);
  });

  it('answers evt request from a module, with the right exit code each way', async () => {
    expect((await evt('request Price.quote')).code).toBe(1);
    await ok('sub create pricing Price.* --max-attempts 1');
    expect((await evt('request Price.quote --data 0 --timeout 50ms')).code).toBe(4);
    writeInHome(
      'quote.cjs',
      'module.exports = async (n, { event }) => { if (n < 0) throw new Error("negative"); return { n, type: event.type }; };',
    );
    start('sub run pricing --module quote.cjs');
    expect((await ok('request Price.quote --data 9007199254740993')).stdout).toBe(
      '{"n":9007199254740993,"type":"Price.quote"}\n',
    );
    expect(await evt('request Price.quote --data=-1')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('negative'),
    });
  });
});

async function processState(pid: string) {
  const ps = startProgram('ps', ['-o', 'state=', '-p', pid]);
  await ps.ended;
  return ps.stdout;
}
