import { readFileSync, statSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { describe, expect, it } from 'vitest';
import { addSchedule } from '../../src/core/schedules/change.js';
import { failPending, open, readIds } from '../support/broker.js';
import { evt, json, ok, startProgram } from '../support/cli.js';
import { inHome, ROOT, writeInHome } from '../support/files.js';
import { freePort } from '../support/free-port.js';
import { makeCertificate } from '../support/tls.js';
import { serveCommand, serving, webhook } from './support.js';

describe('evt serve', () => {
  it('makes a key for its owner only, which local commands find and nothing prints', async () => {
    const server = await serveCommand();
    const key = readFileSync(server.keyFile, 'utf8').trim();
    expect([server.url, statSync(server.keyFile).mode & 0o777]).toEqual([`ws://127.0.0.1:${server.port}`, 0o600]);
    const env = { EVT_URL: server.url };
    await ok('sub create billing Order.*', { env });
    await ok('publish Order.created --id 1', { env });
    await failPending(await open(), 'billing');
    expect(await json('dlq replay billing --yes', { env })).toMatchObject([{ replayed: 1 }]);
    expect(await json('sub run billing --exec true --drain', { env })).toMatchObject([{ succeeded: 1 }]);
    const audit = (await (await open()).records.list('audit', {}, 9)).map(({ value }) => value);
    expect(audit.map((entry) => JSON.parse(entry).by)).toEqual(Array(2).fill(expect.stringMatching(/^key local \(/)));
    expect((await evt('tail --no-follow', { env: { ...env, EVT_HOME: inHome('stranger') } })).code).toBe(3);
    expect(await evt('backup copy.db', { env })).toMatchObject({ code: 2, stderr: expect.stringContaining('machine') });

    const elsewhere = await webhook();
    await evt(`sub list --url ${elsewhere.url.replace('http', 'ws')}`);
    expect(elsewhere.requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);
    expect(await server.stop()).toBe(0);
    expect(server.stdout + server.stderr + audit.join()).not.toContain(key);
  });

  it('takes keys from variables, and clients take theirs from a variable or the URL', async () => {
    const env = { EVT_API_KEY: 'all-mine\n', LOOK: 'look/only' };
    const { url, keyFile } = await serveCommand('--port 0 --key wall:read:LOOK', { env });
    await ok(`publish A.b --url ${url}`, { env });
    const withKey = url.replace('//', '//:look%2Fonly@');
    const [looked, refused] = [
      await ok(`tail --no-follow --url ${withKey}`),
      await evt(`publish A.b --url ${withKey}`),
    ];
    expect([keyFile, looked.lines.length, refused.code]).toEqual([null, 1, 3]);
    expect(looked.stderr + refused.stderr).not.toMatch(/look(\/|%2F)only/);
  });

  it('refuses what is unsafe or mistaken, without showing a key', async () => {
    const env = { A: 's3cret', B: 's3cret' };
    const cases = {
      // evt does not recognise 127.1 as loopback, but it is, so a failure of this check would expose nothing.
      '--host 127.1': 'unencrypted',
      '--behind-proxy --key a:read:A': 'too short',
      '--key a:read:s3cret': 'is not set',
      '--key a:admin:A': 'none of read',
      '--key a:read:A --key b:operate:B': 'same value',
      '--allow-origin *': 'no wildcard',
      '--tls-cert missing.pem': 'no such file',
      [`--url ${(await serving()).url}`]: 'itself an evt serve',
    };
    for (const [flags, words] of Object.entries(cases)) {
      const { code, stderr } = await evt(`serve --port 0 ${flags}`, { env });
      expect([code, stderr, stderr.includes('s3cret')]).toEqual([2, expect.stringContaining(words), false]);
    }
  });

  it('says so when its port is taken', async () => {
    const { port } = new URL((await webhook()).url);
    expect(await evt(`serve --port ${port}`)).toMatchObject({ code: 1, stderr: expect.stringContaining('in use') });
  });

  it('speaks TLS, to clients that trust its certificate', async () => {
    makeCertificate();
    const { url } = await serveCommand('--port 0 --tls-cert cert.pem --tls-key key.pem');
    expect(await evt(`publish A.b --url ${url}`)).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('CA_CERTS'),
    });
    await ok(`publish A.b --id 1 --url ${url}`, { env: { NODE_EXTRA_CA_CERTS: inHome('cert.pem') } });
    expect([url.slice(0, 4), await readIds(await open())]).toEqual(['wss:', ['1']]);
  });

  it('fires schedules', async () => {
    const { url } = await serveCommand();
    await addSchedule(await open(url), { name: 'beat', schedule: '* * * * * *' });
    expect(await json(`tail --count 1 --url ${url}`)).toMatchObject([{ subject: 'beat' }]);
  });
});

describe('a client', () => {
  it('exits 3 at once when a one-shot command cannot connect', async () => {
    const url = `ws://127.0.0.1:${await freePort()}`;
    const result = await evt(`publish A.b --url ${url}`);
    expect(result).toMatchObject({ code: 3, stdout: '', stderr: expect.stringContaining(`Cannot reach ${url}`) });
  });

  it('lets a program end once its last subscription has gone', async () => {
    const { url } = await serveCommand();
    const program = `
      import { on, request } from '${pathToFileURL(`${ROOT}/dist/sdk.js`)}';
      const doubling = on('Sum.double', (n) => n * 2);
      console.log(await request('Sum.double', 21));
      await doubling.unsubscribe();`;
    const running = startProgram(process.execPath, [writeInHome('app.mjs', program)], { env: { EVT_URL: url } });
    await running.ended;
    expect(running).toMatchObject({ code: 0, stdout: '42\n', stderr: '' });
  });
});
