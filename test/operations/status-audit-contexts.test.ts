import { readFileSync, realpathSync, statSync } from 'node:fs';
import { describe, expect, it, vi } from 'vitest';
import { resolveTarget, urlOf } from '../../src/brokers/contexts.js';
import { runAudited } from '../../src/core/operations/audit.js';
import { alertsOf, readStatus } from '../../src/core/operations/status.js';
import { pauseSubscription } from '../../src/core/subscriptions/change.js';
import { describeAlert } from '../../src/views/status.js';
import { failPending, fill, open, subscribe } from '../support/broker.js';
import { evt, json, ok } from '../support/cli.js';
import { withDead } from '../support/dead-letters.js';
import { inHome, writeInHome } from '../support/files.js';
import { freePort } from '../support/free-port.js';

describe('status', () => {
  const NOW = 1_000_000;
  const calm = {
    name: 'billing',
    pending: 0,
    pendingExact: true,
    dead: 0,
    expired: 0,
    workers: 1,
    oldestPendingAt: null,
  };

  it.each([
    [{ pending: 99, dead: 9 }, []],
    [{ pending: null, dead: null, expired: null, workers: null }, []],
    [
      { pending: 100, oldestPendingAt: NOW - 5000 },
      ['warning: billing is behind: 100 pending (warning from 100), the oldest for 5s'],
    ],
    [
      { pending: 100, dead: 50 },
      [
        'critical: billing has 50 dead letters (critical from 50)',
        'warning: billing is behind: 100 pending (warning from 100)',
      ],
    ],
    [
      { pending: 1, workers: 0, oldestPendingAt: NOW - 5000 },
      ['ok: billing has no worker: 1 pending, the oldest for 5s'],
    ],
    [
      { pending: 1, workers: 0, oldestPendingAt: NOW - 60_000 },
      ['warning: billing has no worker: 1 pending, the oldest for 1m'],
    ],
    [{ expired: 1 }, ['warning: billing has 1 expired dead letter']],
  ])('judges %j', (facts, expected) => {
    const alerts = alertsOf({ ...calm, ...facts }, NOW);
    expect(alerts.map((alert) => `${alert.level}: ${describeAlert(alert, NOW)}`)).toEqual(expected);
  });

  it('does not exit as critical when --check names no subscription', async () => {
    expect([(await evt('status typo --check')).code, (await evt('status typo')).code]).toEqual([3, 2]);
  });

  it("exits by each subscription's own thresholds, with --check only", async () => {
    const broker = await open();
    await subscribe(broker, 'calm');
    await subscribe(broker, 'tense', { settings: { pendingWarning: 2 } });
    await subscribe(broker, 'worst', { settings: { pendingCritical: 2 } });
    await fill(broker, 2);
    const runs = await Promise.all(
      ['calm --check', 'tense --check', '--check', '-o json'].map((words) => evt(`status ${words}`)),
    );
    expect(runs.map(({ code }) => code)).toEqual([0, 1, 2, 0]);
    expect(runs[3].records).toMatchObject([
      {
        status: 'critical',
        pending: 6,
        dead: 0,
        subscriptions: [{ name: 'worst' }, { name: 'tense' }, { name: 'calm' }],
      },
    ]);
  });

  it('says who paused what and until when, and a timed pause ends by itself', async () => {
    const broker = await withDead(10);
    await ok('sub pause billing --for 1h --reason deploy');
    const { stdout } = await ok('status');
    expect(stdout).toMatch(
      /billing was paused by \S+@\S+ \w+ ago, until \d{4}-.*: deploy\nNext: +evt dlq groups billing\n/,
    );
    await pauseSubscription(broker, 'billing', { forMs: 20 });
    await expect.poll(async () => (await readStatus(broker)).alerts.map(({ kind }) => kind)).toEqual(['dead']);
  });

  it('copes with a broker that lacks parts', async () => {
    const { target, traits, close } = await open('memory:');
    expect(await readStatus({ target, traits, close })).toEqual({
      level: 'ok',
      perSecond: null,
      subscriptions: [],
      alerts: [],
    });
  });
});

describe('audit', () => {
  it('gives who, when, what and why, newest first, and narrows', async () => {
    await withDead(2);
    await ok('dlq purge --limit 1 --yes --reason junk');
    await ok('sub pause billing --for 5m');
    const entries = await json('audit billing');
    expect(entries.map(({ action }) => action)).toEqual(['sub pause', 'dlq purge', 'sub create']);
    expect(entries[1]).toMatchObject({ by: expect.stringContaining('@'), reason: 'junk', outcome: 'done' });
    expect((await ok('audit --action purge')).lines.slice(1)).toEqual([
      expect.stringMatching(/dlq purge billing +junk +limit=1 → selected=1 moved=1$/),
    ]);
    expect(await json('audit --limit 1')).toEqual([entries[0]]);
    expect(await json(`audit --since ${entries[1].at}`)).toEqual(entries.slice(0, 2));
    expect(await json('audit mailer')).toEqual([]);
  });

  it('records a failure, without the password in it', async () => {
    const failing = () => Promise.reject(new Error('Cannot reach amqp://ann:hunter2@bus'));
    await runAudited(await open(), { action: 'dlq replay' }, failing).catch(() => undefined);
    expect(await json('audit')).toMatchObject([{ outcome: 'failed', error: 'Cannot reach amqp://ann:***@bus' }]);
  });
});

describe('contexts', () => {
  it('are added, used, listed and removed', async () => {
    await ok('context add shop sqlite:shop.db');
    await ok('context add shop --url sqlite:shop.db');
    expect((await evt('context add shop sqlite:other.db')).stderr).toContain('--replace');
    await ok('context use shop');
    const url = `sqlite:${realpathSync(inHome())}/shop.db`;
    expect(await json('status', { cwd: '/' })).toMatchObject([{ context: 'shop', target: url }]);
    expect((await json('context list')).filter(({ current }) => current)).toEqual([
      { name: 'shop', url, readOnly: false, current: true },
    ]);
    expect(statSync(inHome('config.json')).mode & 0o777).toBe(0o600);
    await ok('context remove shop');
    expect(resolveTarget({}).context).toBeUndefined();
    for (const words of ['use shop', 'remove demo', 'add x bus-1', 'add x ftp://bus'])
      expect((await evt(`context ${words}`)).code, words).toBe(2);
  });

  it('refuse every write when read-only', async () => {
    await withDead(1);
    await ok('context add safe sqlite:evt.db --read-only');
    const writes = ['publish A.a', 'dlq replay', 'dlq purge', 'sub pause billing', 'prune --before now'];
    const runs = await Promise.all(writes.map((words) => evt(`${words} --context safe --yes`)));
    expect(runs.map(({ code }) => code)).toEqual(writes.map(() => 3));
    expect(await json('dlq groups --context safe')).toHaveLength(1);
  });

  it.each(['nats://ann:hunter2@bus', 'nats://hunter2@bus', 'wss://bus?apiKey=hunter2', 'amqp://ann:hun?ter2@bus'])(
    'do not store or repeat the secret in %s',
    async (url) => {
      const { code, stderr } = await evt(['context', 'add', 'prod', url]);
      expect([code, stderr]).toEqual([2, expect.not.stringContaining('ter2')]);
    },
  );

  it('fetch secrets from a variable or a file when they are used', async () => {
    writeInHome('key', '\uFEFFopen-sesame\r\n');
    await ok('context add prod nats://ann@bus:4222 --password-env BUS_PASSWORD --api-key-file key');
    expect(await evt('status --context prod')).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('BUS_PASSWORD is not set'),
    });
    vi.stubEnv('BUS_PASSWORD', 'p@ss$&/');
    try {
      expect(resolveTarget({ context: 'prod' })).toMatchObject({
        url: 'nats://ann:p%40ss%24%26%2F@bus:4222',
        apiKey: 'open-sesame',
      });
      const password = { env: 'BUS_PASSWORD' };
      expect(['redis://bus', 'nats://bus'].map((url) => urlOf({ url, password }))).toEqual([
        'redis://:p%40ss%24%26%2F@bus',
        'nats://p%40ss%24%26%2F@bus',
      ]);
      expect((await ok('context list')).stdout + readFileSync(inHome('config.json'))).not.toMatch(/sesame|p@ss|p%40/);
    } finally {
      vi.unstubAllEnvs();
    }
  });

  it.each([
    ['{"contexts":{"prod":{"url":"memory:","readonly":true}}}', 'has "readonly"'],
    ['{"contexts":{"prod":{"url":"memory:","readOnly":"yes"}}}', 'not true or false'],
    ['{"contexts":{"prod":{"url":"memory:","password":"x"}}}', 'must give each secret as'],
    ['{"contexts":[]}', 'by name'],
  ])('name the slip in the config %s', (text, message) => {
    writeInHome('config.json', text);
    expect(() => resolveTarget({ context: 'prod' })).toThrow(message);
  });
});

it('reports on each of several targets, and exits with the worst', async () => {
  const [failing, down] = [`sqlite:${inHome('failing.db')}`, `redis://:hunter2@127.0.0.1:${await freePort()}`];
  const broker = await open(failing);
  await subscribe(broker, 'billing');
  await fill(broker, 50);
  await failPending(broker, 'billing');
  const check = (...urls: string[]) =>
    evt(['status', '--check', '-o', 'json', ...urls.flatMap((url) => ['--url', url])]);
  expect(await check(failing, 'memory:')).toMatchObject({ code: 2, records: [{ dead: 50 }, { status: 'ok' }] });
  const partly = await check(down, failing);
  expect(partly).toMatchObject({
    code: 3,
    records: [{ status: 'unknown', kind: 'unreachable' }, { status: 'critical' }],
  });
  expect(partly.stdout).not.toContain('hunter2');
  await ok(['context', 'add', 'prod', failing]);
  expect(await evt('status --all-contexts --check')).toMatchObject({
    code: 2,
    stdout: expect.stringContaining('prod'),
  });
});
