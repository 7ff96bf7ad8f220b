import { readFileSync, statSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { buildEvent } from '../../src/core/events/build.js';
import { publish } from '../../src/core/publishing/publish.js';
import { declareSubscription } from '../../src/core/subscriptions/define.js';
import { findSubscription } from '../../src/core/subscriptions/find.js';
import { drained, event, failPending, idsTo, letters, open, read, subscribe, work } from '../support/broker.js';
import { EVT, evt, json, ok, start, startProgram } from '../support/cli.js';
import { failingOn, withDead } from '../support/dead-letters.js';
import { inHome, writeInHome } from '../support/files.js';
import { inTerminal } from '../support/terminal.js';

const EXACT = '{"id":9007199254740993,"p":1.10,"currency":"eur","password":"hunter2"}';

async function withExactLetter() {
  const broker = await open();
  await subscribe(broker, 'billing', { patterns: ['Order.*'] });
  await publish(broker, [buildEvent({ id: 'first', type: 'Order.created', payload: { json: EXACT } })]);
  await failPending(broker, 'billing');
  return broker;
}

/** Stores `count` dead letters directly, which is quicker than failing that many events. */
async function withImported(count: number) {
  const broker = await open();
  await subscribe(broker, 'billing');
  const text = event('ID').bytes.toString();
  const letterOf = (id: string) => ({
    subscription: 'billing',
    error: 'boom',
    attempts: 1,
    failedAt: 1,
    rounds: [],
    json: text.replaceAll('ID', id),
  });
  await broker.deadLetters.put(idsTo(count).map(letterOf));
  return broker;
}

describe('dlq groups', () => {
  it('gives groups whose ids select their letters', async () => {
    await withDead(4, { errorOf: ({ stored: { id } }) => (id === '4' ? 'HTTP 503' : `Timeout after 500${id}ms`) });
    const [largest, other] = await json('dlq groups billing');
    expect(largest).toMatchObject({ subscription: 'billing', error: 'Timeout after <n>ms', count: 3 });
    expect(Date.parse(largest.lastAt)).toBeGreaterThanOrEqual(Date.parse(largest.firstAt));
    expect((await json(`dlq list --group ${other.group}`)).map(({ error }) => error)).toEqual(['HTTP 503']);
    expect((await evt('dlq groups biling')).code).toBe(2);
  });

  it('shows controls in an error as escapes, in every view', async () => {
    const broker = await withDead(1, { errorOf: () => 'bad \x1b[2J\x07\r\x9b\u202e end' });
    const [{ id }] = await letters(broker);
    for (const words of ['dlq groups', 'dlq list', `dlq show ${id}`, 'trace 1']) {
      const { stdout } = await ok(words);
      expect(stdout).toContain('bad \\u001b[');
      expect(stdout.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
    }
  });
});

describe('dlq replay', () => {
  it('verifies, and exits 0 when all succeed', async () => {
    await work(await withDead(15), 'billing');
    expect(await json('dlq replay billing --verify --yes')).toMatchObject([
      { selected: 15, replayed: 15, failed: 0, succeeded: 15, notTried: 0, stopped: null },
    ]);
    expect((await json('audit billing'))[0]).toMatchObject({ details: { verify: true }, result: { succeeded: 15 } });
  });

  it('stops by itself with exit 1, and says what fails now', async () => {
    const broker = await withDead(15);
    await work(
      broker,
      'billing',
      failingOn(() => true),
    );
    const { code, stdout, stderr } = await evt('dlq replay billing --verify --yes');
    expect([code, stdout]).toEqual([1, '0 succeeded, 1 failed again, 14 not tried\n']);
    expect(stderr).toContain('Failing now: Still broken for order-1');
    expect(await letters(broker)).toHaveLength(15);
  });

  it('says that there is no worker before it asks, and moves nothing', async () => {
    const broker = await withDead(3);
    const { code, stderr } = await evt('dlq replay billing --verify');
    expect([code, (await letters(broker)).length]).toEqual([1, 3]);
    expect(stderr).toContain('billing has no worker running');
  });

  it('keeps to a rate, stops on Ctrl-C, and carries on in a second run', async () => {
    const broker = await withDead(400);
    const { seen } = await work(broker, 'billing');
    const first = start('dlq replay billing --rate 20 --yes -o json');
    await expect.poll(() => seen.length).toBeGreaterThan(1);
    expect(await first.stop('SIGINT')).toBe(1);
    const [{ replayed, notTried }] = first.records;
    expect([replayed + notTried, notTried > 0]).toEqual([400, true]);
    expect(await json('dlq replay billing --yes')).toEqual([{ selected: notTried, replayed: notTried, failed: 0 }]);
    await drained(broker, 'billing');
    expect(seen).toEqual(idsTo(400));
  });

  it('loses and repeats none of 50,000 when it is killed midway and run again', async () => {
    const broker = await withImported(50_000);
    const first = start('dlq replay billing --rate 2000 --yes');
    await expect.poll(async () => (await findSubscription(broker, 'billing')).pending).toBeGreaterThan(0);
    await first.stop('SIGKILL');
    const { pending, dead } = await findSubscription(broker, 'billing');
    expect([pending + dead, dead > 0]).toEqual([50_000, true]);
    expect((await json('dlq replay billing --yes'))[0].replayed).toBe(dead);
    const { seen } = await work(broker, 'billing');
    await drained(broker, 'billing');
    expect([seen.length, new Set(seen).size]).toEqual([50_000, 50_000]);
  });

  it('delivers each letter once when two processes replay at once', async () => {
    const broker = await withDead(200);
    const runs = await Promise.all([1, 2].map(() => json('dlq replay billing --rate 500 --yes')));
    expect(runs[0][0].replayed + runs[1][0].replayed).toBe(200);
    expect(await findSubscription(broker, 'billing')).toMatchObject({ pending: 200, dead: 0 });
  });

  it('refuses to strand letters with a worker whose code does not take them', async () => {
    const broker = await withDead(2);
    await declareSubscription(broker, { name: 'mailer', patterns: ['User.*'], layers: { code: {} } });
    for (const more of ['', ' --set data.n=0']) {
      const { code, stderr } = await evt(`dlq replay --to mailer --yes${more}`);
      expect([code, stderr]).toEqual([2, expect.stringContaining('mailer takes User.*')]);
    }
    expect(await letters(broker)).toHaveLength(2);
  });
});

describe('editing', () => {
  it('changes one field, as often as needed, and no digit of the others', async () => {
    const broker = await withExactLetter();
    const [{ id }] = await letters(broker);
    expect(await json(['dlq', 'list', '--where', 'data.id = 9007199254740992'])).toEqual([]);
    const { stderr } = await ok([
      'dlq',
      'replay',
      '-w',
      'data.id = 9007199254740993',
      '--set',
      'data.currency=EU',
      '-y',
    ]);
    expect(stderr).toContain('- data.currency: "eur"\n    + data.currency: "EU"\n');
    await failPending(broker, 'billing');
    await ok(`dlq replay --id ${id} --set data.currency=EUR --yes`);
    const got = [];
    await work(broker, 'billing', ({ stored }) => void got.push(stored.detach()));
    await drained(broker, 'billing');
    expect(got.map(({ dataJson }) => dataJson)).toEqual([EXACT.replace('eur', 'EUR')]);
    expect([got[0].id === 'first', got[0].text('causationid')]).toEqual([false, 'first']);
    expect((await read(broker)).map((stored) => stored.json)).toEqual([expect.stringContaining(EXACT)]);
    expect((await json(`dlq show ${id}`))[0].history).toHaveLength(3);
  });

  it('keeps a new secret out of the preview and the audit', async () => {
    await withExactLetter();
    const { stderr } = await ok('dlq replay --set data.password=swordfish --yes');
    expect(stderr).toContain('+ data.password: "••••••"');
    expect(stderr + (await ok('audit -o json')).stdout).not.toMatch(/swordfish|hunter2/);
  });

  it.each([
    ['currency=EUR', 'write data.currency'],
    ['id=other', 'Cannot set id'],
    ['time=yesterday', 'not an RFC 3339 time'],
    ['data.p.cents=1', 'data.p has no place'],
  ])('refuses --set %s, and moves nothing', async (assignment, message) => {
    const broker = await withExactLetter();
    const { code, stderr } = await evt(`dlq replay --set ${assignment} --yes`);
    expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
    expect(await letters(broker)).toHaveLength(1);
  });

  it("holds an edit to its type's rules", async () => {
    await withExactLetter();
    const rules = { types: { 'Order.created': { schema: { properties: { currency: { enum: ['EUR'] } } } } } };
    await ok(['apply', '-f', writeInHome('evt.yaml', JSON.stringify(rules)), '--yes']);
    expect((await evt('dlq replay --set data.currency=EU --yes')).code).toBe(2);
    await ok('dlq replay --set data.currency=EUR --yes');
  });

  it.each([
    ['true', 1, 'was not changed'],
    ['false', 1, 'ended with 1'],
    ['echo "{" >', 2, 'Invalid JSON'],
  ])('replays nothing when the editor is %s', async (EDITOR, exit, message) => {
    const broker = await withExactLetter();
    const { code, stderr } = await evt('dlq replay --edit --yes', { env: { EDITOR, VISUAL: '' } });
    expect([code, stderr]).toEqual([exit, expect.stringContaining(message)]);
    expect(await letters(broker)).toHaveLength(1);
  });

  it('opens the editor for one letter only', async () => {
    await withDead(2);
    expect((await evt('dlq replay --edit --yes', { env: { VISUAL: 'false' } })).stderr).toContain('takes one letter');
    expect(await json('dlq replay --edit --error other --yes', { env: { VISUAL: 'false' } })).toMatchObject([
      { selected: 0 },
    ]);
  });

  it('leads back into the editor after a mistake, shows the difference and asks', async () => {
    const broker = await withExactLetter();
    const editor = writeInHome(
      'editor.cjs',
      `const fs = require('fs'), text = fs.readFileSync(process.argv[2], 'utf8');
       fs.writeFileSync(process.argv[2], text.includes('"eur"') ? text.replace('"eur"', 'EUR') : '\\uFEFF' + text.replace('EUR', '"EUR"').replaceAll('\\n', '\\r\\n'));`,
    );
    const terminal = inTerminal(['dlq', 'replay', '--edit'], { env: { VISUAL: `"${process.execPath}" "${editor}"` } });
    await terminal.shows(/Invalid JSON at line \d+.*\nEdit it again\?/);
    terminal.type('y\r');
    await terminal.shows(/\+ data.currency: "EUR"\nReplay 1\?/);
    terminal.type('y\r');
    expect(await terminal.ended).toBe(0);
    await failPending(broker, 'billing');
    expect((await letters(broker))[0].json).toContain(EXACT.replace('eur', 'EUR'));
  });
});

describe('export and import', () => {
  const LOCAL = '--url sqlite:local.db';
  const modeOf = (name: string) => statSync(inHome(name)).mode & 0o777;

  it('copy failures exactly, with their history, to a broker where they can be replayed', async () => {
    const broker = await withExactLetter();
    await ok('dlq replay --yes');
    await failPending(broker, 'billing', () => 'again');
    const input = (await ok('dlq export')).stdout;
    expect(await json(`dlq import ${LOCAL}`, { input })).toMatchObject([{ imported: 1, created: ['billing'] }]);
    expect(await json(`dlq import ${LOCAL}`, { input })).toMatchObject([{ imported: 0, duplicates: 1, created: [] }]);
    const local = await open(`sqlite:${inHome('local.db')}`);
    const comparedFields = ({ subscription, error, attempts, failedAt, json, rounds }) => ({
      subscription,
      error,
      attempts,
      failedAt,
      json,
      rounds,
    });
    expect((await letters(local)).map(comparedFields)).toEqual((await letters(broker)).map(comparedFields));
    expect([(await findSubscription(local, 'billing')).patterns, await read(local)]).toEqual([['Order.*'], []]);
    const { seen } = await work(local, 'billing');
    await ok(`dlq replay --verify --yes ${LOCAL}`);
    expect([seen, (await letters(broker)).length]).toEqual([['first'], 1]);
  });

  it('does not double letters on the broker that they came from, but restores purged ones', async () => {
    const broker = await withDead(3);
    const input = (await ok('dlq export')).stdout;
    await ok('dlq purge --limit 1 --yes');
    expect(await json('dlq import', { input })).toMatchObject([{ imported: 1, duplicates: 2 }]);
    expect(await letters(broker)).toHaveLength(3);
  });

  it('makes an export readable by its owner only, and overwrites nothing', async () => {
    await withDead(2);
    await ok('dlq export --file a.jsonl');
    await startProgram('sh', ['-c', 'umask 022; "$0" "$1" dlq export > b.jsonl', process.execPath, EVT]).ended;
    expect([modeOf('a.jsonl'), modeOf('b.jsonl')]).toEqual([0o600, 0o600]);
    expect((await evt('dlq export --file a.jsonl --limit 1')).code).toBe(2);
    expect(readFileSync(inHome('a.jsonl'))).toEqual(readFileSync(inHome('b.jsonl')));
  });

  it('reads a file as people save it, and stores nothing of a broken one', async () => {
    await withDead(3);
    const { lines, records } = await ok('dlq export');
    writeInHome(
      'broken.jsonl',
      [lines[0], lines[1], lines[2].replace(/"failedAt":"[^"]*"/, '"failedAt":"soon"')].join('\n'),
    );
    const { code, stderr } = await evt(`dlq import broken.jsonl ${LOCAL}`);
    expect([code, stderr]).toEqual([2, expect.stringContaining('broken.jsonl, line 3: "failedAt" must be')]);
    writeInHome('saved.json', `\uFEFF${JSON.stringify(records, null, 2).replaceAll('\n', '\r\n')}`);
    expect(await json(`dlq import saved.json --to trial ${LOCAL}`)).toMatchObject([
      { imported: 3, created: ['trial'] },
    ]);
    expect((await evt('dlq import', { input: '{"type":"A.b"}' })).stderr).toContain('not a dead letter');
    expect((await evt('dlq import saved.json --read-only')).code).toBe(3);
  });
});
