import { execFileSync } from 'node:child_process';
import {
  chmodSync,
  closeSync,
  copyFileSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { dirname } from 'node:path';
import { gunzipSync } from 'node:zlib';
import Database from 'better-sqlite3';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { openBroker } from '../../src/brokers/open.js';
import { serveCommand } from '../serve/support.js';
import { failPending, fill, idsTo, subscribe } from '../support/broker.js';
import { EVT, evt, json, ok, start, startProgram } from '../support/cli.js';
import { inHome, ROOT, writeInHome } from '../support/files.js';
import { freshNats, NATS_SERVER, natsClient } from '../support/nats.js';

/** The folder's name has characters that mean something in a URI. */
const storePath = () => inHome('a #1?%41', 'evt.db');
const storeUrl = () => `sqlite:${storePath()}`;

/** Makes a store of three events and three dead letters, with these files beside it, as a crash leaves them. */
async function storeWith(suffixes: string[]) {
  const broker = await openBroker({ url: `sqlite:${inHome('original.db')}` });
  await subscribe(broker, 's');
  await fill(broker, 3);
  await failPending(broker, 's');
  if (suffixes.length === 0) await broker.close();
  mkdirSync(dirname(storePath()));
  for (const suffix of ['', ...suffixes]) copyFileSync(inHome(`original.db${suffix}`), storePath() + suffix);
  await broker.close();
}

function setModes(folderMode: number, fileMode: number) {
  const folder = dirname(storePath());
  for (const name of readdirSync(folder)) chmodSync(`${folder}/${name}`, fileMode);
  chmodSync(folder, folderMode);
}

// Root ignores file permissions, so a test run as root drops that capability first.
const AS_USER = process.getuid() === 0 ? ['setpriv', '--bounding-set=-dac_override'] : [];

/** Each fault starts evt on a disk that refuses writes, and can later make the disk writable for that process. */
const FAULTS = {
  'a read-only folder': {
    start(words: string[]) {
      setModes(0o555, 0o444);
      onTestFinished(() => setModes(0o755, 0o644));
      const [program, ...rest] = [...AS_USER, process.execPath, EVT, ...words, '--url', storeUrl()];
      return startProgram(program, rest);
    },
    mend: () => setModes(0o755, 0o644),
  },
  // A limit on file size fails a write just as a full disk does, and needs no mount.
  'a full disk': {
    start: (words: string[]) =>
      startProgram('prlimit', ['--fsize=0:', process.execPath, EVT, ...words, '--url', storeUrl()]),
    mend: (pid: number) => execFileSync('prlimit', ['--fsize=unlimited:', `--pid=${pid}`]),
  },
};

const STATES = [
  ['was closed', []],
  ['has commits in its write-ahead log', ['-wal', '-shm']],
  ['has a write-ahead log without its index', ['-wal']],
] as const;

describe.each(Object.entries(FAULTS))('with %s', (name, fault) => {
  async function run(words: string) {
    const running = fault.start([...words.split(' '), '-o', 'json']);
    await running.ended;
    return running;
  }

  it.each(STATES)('a store that %s is read whole, and refuses a write', async (_, suffixes) => {
    await storeWith([...suffixes]);
    expect((await run('tail --no-follow')).records.map(({ id }) => id)).toEqual(idsTo(3));
    expect((await run('status')).records).toMatchObject([{ dead: 3 }]);
    expect((await run('dlq list')).records).toHaveLength(3);
    expect(await run('publish A.b')).toMatchObject({ code: 3, stderr: expect.stringMatching(/full|writ/) });
    // A limit on file size would apply to the backup too.
    if (name === 'a full disk') return;
    expect((await run('backup copy.db')).code).toBe(0);
    expect(await json('tail --no-follow --url sqlite:copy.db')).toHaveLength(3);
  });

  it('a store of the released format, which cannot be migrated there, shows its dead letter', async () => {
    mkdirSync(dirname(storePath()));
    writeFileSync(storePath(), gunzipSync(readFileSync(`${ROOT}/test/fixtures/store-2.db.gz`)));
    expect((await run('dlq export')).records).toMatchObject([{ event: { id: 'order-3' } }]);
  });

  it.each(STATES)('tail follows a store that %s once writing is possible again', async (_, suffixes) => {
    await storeWith([...suffixes]);
    const tail = fault.start(['tail', '--from', 'beginning']);
    await expect.poll(() => tail.lines.length).toBe(3);
    if (name === 'a read-only folder') fault.mend(tail.child.pid);
    for (const id of ['4', '5']) {
      await ok(['publish', 'A.b', '--id', id, '--url', storeUrl()]);
      await expect.poll(() => tail.records.map((event) => event.id)).toEqual(idsTo(Number(id)));
    }
  });

  it.each(STATES)('evt serve takes events for a store that %s once writing is possible again', async (_, suffixes) => {
    await storeWith([...suffixes]);
    // evt serve could not store a key of its own on a full disk.
    vi.stubEnv('EVT_API_KEY', 'a-key-for-this-test');
    onTestFinished(() => void vi.unstubAllEnvs());
    const server = fault.start(['serve', '--port', '0', '-o', 'json']);
    await expect.poll(() => server.lines.length).toBe(1);
    const target = `--url ${server.records[0].url}`;
    expect((await evt(`publish A.b --id 4 ${target}`)).code).toBe(3);
    fault.mend(server.child.pid);
    await ok(`publish A.b --id 4 ${target}`);
    expect((await json(`tail --no-follow ${target}`)).map(({ id }) => id)).toEqual(idsTo(4));
  });
});

describe('a disk that fills up under a worker', () => {
  const fillDisk = (pid: number | string) => `prlimit --fsize=0: --pid=${pid}`;
  const FULL = { code: 3, stderr: expect.stringContaining('free space') };

  async function withOnePending(env = {}) {
    await ok('sub create s *', { env });
    await ok('publish A.b', { env });
  }

  it('ends --drain', async () => {
    await withOnePending();
    expect(await evt(['sub', 'run', 's', '--drain', '--exec', fillDisk('$PPID')])).toMatchObject(FULL);
    expect(await json('sub run s --drain --exec true')).toMatchObject([{ succeeded: 1 }]);
  });

  it('ends --drain behind evt serve', async () => {
    await withOnePending();
    const { url, child } = await serveCommand();
    expect(await evt(['sub', 'run', 's', '--drain', '--exec', fillDisk(child.pid), '--url', url])).toMatchObject(FULL);
  });

  it.skipIf(!NATS_SERVER)('ends --drain on NATS', async () => {
    const env = { EVT_URL: await freshNats() };
    await withOnePending(env);
    const { manager } = await natsClient(env.EVT_URL);
    const letters = await manager.streams.find('evt.letter.>');
    await manager.streams.update(letters, { max_bytes: 1, discard: 'new' });
    expect(await evt(['sub', 'run', 's', '--drain', '--exec', 'exit 65'], { env })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('maximum bytes'),
    });
    expect(await json('status', { env })).toMatchObject([{ pending: 1 }]);
  });

  it('leaves any other worker waiting until there is room', async () => {
    await withOnePending();
    const worker = start(['sub', 'run', 's', '--exec', fillDisk('$PPID')]);
    await worker.said('trying again');
    FAULTS['a full disk'].mend(worker.child.pid);
    await expect.poll(() => json('status')).toMatchObject([{ pending: 0 }]);
  });
});

describe('a damaged page', () => {
  const WAY_OUT = /is damaged.*\s.*put a backup in its place/;

  /** Overwrites the first page of a table or an index. */
  async function damage(name: string) {
    await ok('sub create s * --max-attempts 1');
    await ok('publish A.b --count 3');
    const db = new Database(inHome('evt.db'));
    const page = db.prepare('SELECT rootpage FROM sqlite_schema WHERE name = ?').pluck().get(name) as number;
    const size = db.pragma('page_size', { simple: true }) as number;
    db.close();
    const file = openSync(inHome('evt.db'), 'r+');
    writeSync(file, Buffer.alloc(size, 0xff), 0, size, (page - 1) * size);
    closeSync(file);
  }

  it.each([
    ['claiming', 'events', 'true'],
    ['storing an outcome', 'letter_details', 'false'],
    ['reading the schedules', 'sqlite_autoindex_records_1', 'true'],
    ['counting the backlog', 'letters_dead', 'true'],
  ])('ends --drain when it is met in %s', async (_, table, command) => {
    await damage(table);
    const ended = { code: 3, stderr: expect.stringMatching(WAY_OUT) };
    expect(await evt(`sub run s --drain --exec ${command}`)).toMatchObject(ended);
  });

  it('ends a worker and a tail behind evt serve', async () => {
    await damage('events');
    const { url } = await serveCommand();
    for (const words of ['sub run s --drain --exec true', 'tail --from beginning'])
      expect(await evt(`${words} --url ${url}`)).toMatchObject({ code: 3, stderr: expect.stringMatching(WAY_OUT) });
  });

  it('ends a worker of the SDK', async () => {
    await damage('letter_details');
    const program = `import { connect, PermanentError } from ${JSON.stringify(`${ROOT}/dist/sdk.js`)};
      const client = connect();
      client.on('*', () => { throw new PermanentError('no'); }, { name: 's' });`;
    const running = startProgram(process.execPath, [writeInHome('worker.mjs', program)]);
    await running.ended;
    expect(running.stderr).toMatch(WAY_OUT);
  });

  it('fails a backup, and leaves no file', async () => {
    await damage('events');
    expect(await evt('backup copy.db')).toMatchObject({ code: 3, stderr: expect.stringMatching(WAY_OUT) });
    expect(readdirSync(inHome()).filter((name) => name.startsWith('copy'))).toEqual([]);
  });
});
