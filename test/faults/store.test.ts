import { chmodSync, mkdirSync, readdirSync, readFileSync, statSync, truncateSync } from 'node:fs';
import Database from 'better-sqlite3';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { publish } from '../../src/core/publishing/publish.js';
import { drained, event, fill, idsTo, open, read, subscribe, work } from '../support/broker.js';
import { EVT, evt, json, ok, start, startProgram } from '../support/cli.js';
import { inHome, writeInHome } from '../support/files.js';

function withDatabase(sql: string) {
  const db = new Database(inHome('evt.db'));
  db.exec(sql);
  db.close();
}

async function expectRefusedUntouched(problem: string) {
  const before = readFileSync(inHome('evt.db'));
  for (const words of ['publish A.b', 'tail --no-follow']) {
    expect(await evt(words)).toMatchObject({
      code: 3,
      stdout: '',
      stderr: expect.stringMatching(`^evt: Cannot use the store .*evt.db: .*${problem}.*\n.*\n$`),
    });
  }
  expect(readFileSync(inHome('evt.db')).equals(before)).toBe(true);
}

describe('a store that cannot be used', () => {
  it('is from a newer evt', async () => {
    await ok('publish A.b');
    withDatabase('PRAGMA user_version = 99');
    await expectRefusedUntouched('newer evt');
  });

  it("is another program's database", async () => {
    withDatabase('CREATE TABLE recipes (name)');
    await expectRefusedUntouched("another program's");
  });

  it('is no database', async () => {
    writeInHome('evt.db', 'Dear diary, '.repeat(100));
    await expectRefusedUntouched('not a database');
  });

  it('is cut short', async () => {
    await ok('publish A.b --count 2000');
    truncateSync(inHome('evt.db'), statSync(inHome('evt.db')).size / 2);
    await expectRefusedUntouched('damaged');
  });

  it('is in a read-only folder', async () => {
    mkdirSync(inHome('locked'), { mode: 0o555 });
    // Root ignores file permissions, so a test run as root drops that capability first.
    const asUser = process.getuid() === 0 ? ['setpriv', '--bounding-set=-dac_override'] : [];
    const [program, ...words] = [...asUser, process.execPath, EVT, 'publish', 'A.b', '--url', 'sqlite:locked/evt.db'];
    const publisher = startProgram(program, words);
    await publisher.ended;
    chmodSync(inHome('locked'), 0o755);
    expect([publisher.code, publisher.stderr]).toEqual([
      3,
      expect.stringContaining('locked/evt.db: permission denied'),
    ]);
  });

  it('is locked: a command says so, and a worker carries on afterwards', async () => {
    await ok('sub create s *');
    const worker = start(['sub', 'run', 's', '--exec', 'echo $EVT_ID']);
    await worker.said('Running');
    const holder = new Database(inHome('evt.db')).exec('BEGIN IMMEDIATE');
    expect(await evt('publish A.b')).toMatchObject({ code: 3, stderr: expect.stringContaining('keeps it locked') });
    expect(await json('sub list')).toHaveLength(1);
    holder.close();
    await ok('publish A.b --id after');
    await expect.poll(() => worker.lines).toEqual(['after']);
  });

  it('runs out of room: it says how many went in, keeps them, and takes the rest later', async () => {
    writeInHome(
      'in.jsonl',
      idsTo(30_000)
        .map((id) => `{"id":"${id}","type":"A.b","source":"/s","specversion":"1.0","data":"${'x'.repeat(300)}"}\n`)
        .join(''),
    );
    // A limit on file size fails a write just as a full disk does, and needs no mount.
    const limited = startProgram('bash', [
      '-c',
      `ulimit -f 4000; exec "${process.execPath}" "${EVT}" publish --file in.jsonl -o json`,
    ]);
    await limited.ended;
    const { error, published } = JSON.parse(limited.stderr.trim().split('\n').at(-1));
    expect([limited.code, error, published > 0]).toEqual([3, expect.stringContaining('full'), true]);
    expect(await json('publish --file in.jsonl')).toEqual([{ published: 30_000 - published, duplicates: published }]);
  });
});

describe('the store', () => {
  it('is readable by its owner only', async () => {
    await fill(await open(`sqlite:${inHome('new/evt.db')}`), 1);
    const modes = ['', ...readdirSync(inHome('new'))].map((name) => statSync(inHome('new', name)).mode & 0o777);
    expect(modes).toEqual([0o700, 0o600, 0o600, 0o600, 0o600]);
  });

  it('knows every id again, wherever its key has moved to', async () => {
    const broker = await open();
    await fill(broker, 80_000);
    const results = await publish(
      broker,
      idsTo(80_000)
        .filter((id) => Number(id) % 20 === 1)
        .map((id) => event(id)),
    );
    expect(results.filter(({ duplicate }) => !duplicate)).toEqual([]);
  });

  it.each([-3_600_000, 3_600_000])('carries on when the clock jumps by %i ms', async (jumpMs) => {
    const broker = await open();
    await subscribe(broker, 's', { settings: { initialDelayMs: 500 } });
    const { worker, seen } = await work(broker, 's', ({ number }) =>
      number === 1 ? Promise.reject('once') : undefined,
    );
    await publish(broker, [event('before')]);
    await expect.poll(() => worker.counts.retry).toBe(1);
    const { now } = Date;
    const clock = vi.spyOn(Date, 'now').mockImplementation(() => now() + jumpMs);
    onTestFinished(() => clock.mockRestore());
    await publish(broker, [event('after')]);
    await drained(broker, 's');
    const [first, second] = await read(broker);
    expect([seen.sort(), second.receivedAt >= first.receivedAt]).toEqual([
      ['after', 'after', 'before', 'before'],
      true,
    ]);
  });
});
