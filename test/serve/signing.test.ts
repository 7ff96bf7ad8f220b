import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Webhook } from 'standardwebhooks';
import { describe, expect, it } from 'vitest';
import { publish } from '../../src/core/publishing/publish.js';
import { event, letters, open, subscribe } from '../support/broker.js';
import { evt, ok } from '../support/cli.js';
import { inHome } from '../support/files.js';
import { webhook } from './support.js';

const [KEY, NEXT_KEY] = ['a', 'b'].map((letter) =>
  Buffer.from(`${letter} key for the tests of signing`).toString('base64'),
);
const verify = (key, { bytes, headers }) => new Webhook(`whsec_${key}`).verify(bytes, headers);

async function forwarded(events, answer, secret: string, flags = '') {
  const [broker, hook] = [await open(), await webhook(answer)];
  await subscribe(broker, 's', { settings: { initialDelayMs: 1, ordered: true } });
  await publish(broker, events);
  const run = await ok(`sub run s --drain --forward ${hook.url} --sign-env SECRET${flags}`, {
    env: { SECRET: secret },
  });
  return { broker, run, requests: hook.requests };
}

describe('evt sub run --sign-env', () => {
  it.each(['', ' --binary'])('signs every try, and repeats the id only for the same event%s', async (flags) => {
    const data = { note: '注文 "1"' };
    const events = [event('a.b', { data }), event('a.b', { data, source: '/other' })];
    const answer = (_, number) => [[500], [503]][number - 1] ?? [204];
    const { requests } = await forwarded(events, answer, `whsec_${KEY}\n`, flags);
    expect(requests.map((one) => verify(KEY, one))).toMatchObject(Array(4).fill(flags ? data : { data }));
    const ids = requests.map(({ headers }) => headers['webhook-id']);
    expect(ids.map((id) => id === ids[0])).toEqual([true, true, true, false]);
    expect(() => verify(NEXT_KEY, requests[0])).toThrow('No matching signature');
  });

  it('signs a later retry with the time of that retry', async () => {
    const answer = (_, number) => (number === 1 ? [429, '', { 'retry-after': '1.1' }] : [204]);
    const { requests } = await forwarded([event(1)], answer, KEY);
    const [first, second] = requests.map(({ headers }) => Number(headers['webhook-timestamp']));
    expect(second).toBeGreaterThan(first);
    expect(verify(KEY, requests[1])).toMatchObject({ id: '1' });
  });

  it('signs with both secrets while one replaces the other', async () => {
    const { requests } = await forwarded([event(1)], undefined, `whsec_${KEY} whsec_${NEXT_KEY}`);
    for (const key of [KEY, NEXT_KEY]) expect(verify(key, requests[0])).toMatchObject({ id: '1' });
  });

  it('neither prints nor stores the secret, even if the endpoint answers with it', async () => {
    const { broker, run } = await forwarded([event(1)], () => [401, `expected whsec_${KEY}`], `whsec_${KEY}`);
    expect(await letters(broker)).toMatchObject([{ error: expect.stringContaining('expected whsec_***') }]);
    const files = readdirSync(inHome(), { recursive: true, withFileTypes: true }).filter((one) => one.isFile());
    const stored = files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'latin1')).join();
    expect(stored).toContain('whsec_***');
    expect((stored + run.stdout + run.stderr).includes(KEY.slice(0, 20))).toBe(false);
  });

  it('refuses a missing or mistaken secret without showing it', async () => {
    const forward = `--forward ${(await webhook()).url} --sign-env`;
    const env = { GOOD: KEY, TEXT: 's3cret!', SHORT: 'whsec_s3cretAA' };
    const cases = {
      [`${forward} whsec_s3cret`]: 'not set',
      [`${forward} TEXT`]: 'base64',
      [`${forward} SHORT`]: 'fewer than 16 bytes',
      [`${forward} GOOD --header Webhook-Id:1`]: 'which --header sets too',
      '--exec true --sign-env GOOD': '--sign-env goes with --forward',
    };
    for (const [flags, words] of Object.entries(cases)) {
      const { code, stderr } = await evt(`sub run s ${flags}`, { env });
      expect([code, stderr, stderr.includes('s3cret')]).toEqual([2, expect.stringMatching(words), false]);
    }
  });
});
