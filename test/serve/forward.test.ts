import { HTTP } from 'cloudevents';
import { describe, expect, it } from 'vitest';
import { retryAfterMs } from '../../src/core/delivery/forward-handler.js';
import { publish } from '../../src/core/publishing/publish.js';
import { request } from '../../src/core/publishing/request.js';
import { resumeSubscription } from '../../src/core/subscriptions/change.js';
import { findSubscription } from '../../src/core/subscriptions/find.js';
import { drained, event, fill, idsTo, letters, open, subscribe, testSignal } from '../support/broker.js';
import { evt, ok, start } from '../support/cli.js';
import { freePort } from '../support/free-port.js';
import { serving, webhook } from './support.js';

async function withBacklog(count: number, settings = {}) {
  const broker = await open();
  await subscribe(broker, 's', { settings: { initialDelayMs: 1, ...settings } });
  await fill(broker, count);
  return broker;
}

describe('evt sub run --forward', () => {
  it.each([[[]], [['--binary']]])('posts what the cloudevents package can read, with %j', async (flags) => {
    const [broker, hook] = [await withBacklog(0), await webhook()];
    await publish(broker, [event(1, { subject: 'order-1', data: { total: 42 } })]);
    await ok(['sub', 'run', 's', '--drain', '--forward', hook.url, ...flags]);
    expect(HTTP.toEvent(hook.requests[0])).toMatchObject({ id: '1', subject: 'order-1', data: { total: 42 } });
  });

  it.each([[[]], [['--binary']]])('carries any event to another evt unharmed, with %j', async (flags) => {
    const [broker, other] = [await withBacklog(0, { ordered: true }), await serving()];
    const events = [
      event(1, { subject: '注文 "50%"\r\nx: y', payload: { json: '{"n":9007199254740993,"p":1.10}' } }),
      event(2, { payload: { bytes: Buffer.from([0, 255]) } }),
      event(3, { contentType: 'text/plain', data: 'héllo' }),
    ];
    await publish(broker, events);
    const header = ['--header', 'Authorization: Bearer $KEY'];
    const forward = ['--forward', `${other.http}/events`, ...header, ...flags];
    await ok(['sub', 'run', 's', '--drain', '--fail-on-dead', ...forward], { env: { KEY: 'operate-secret' } });
    const copies = await other.broker.tracking.find('id', idsTo(3), 3);
    expect(copies.map(({ json }) => json)).toEqual(events.map(({ bytes }) => `${bytes}`));
  });

  it('retries, then keeps the status and the start of the body, without the secret', async () => {
    const broker = await withBacklog(1);
    const hook = await webhook(({ headers }) => [500, `bad\n${headers['x-sign']} ${'x'.repeat(1e6)}`]);
    const flags = ['--forward', `${hook.url}/p4th`, '--header', 'X-Sign: $$$SIGN'];
    const { stderr } = await ok(['sub', 'run', 's', '--drain', ...flags], { env: { SIGN: 's3cret' } });
    const [{ error, attempts }] = await letters(broker);
    expect([attempts, hook.requests[0].headers['x-sign']]).toEqual([3, '$s3cret']);
    expect(error).toMatch(/^HTTP 500 Internal Server Error: bad \$\*\*\* x{400,500}$/);
    expect(stderr).not.toMatch(/s3cret|p4th/);
  });

  it.each([
    ['a redirect', [307, '', { location: '/next' }], 'redirects are not followed'],
    ['a hang-up after the request', undefined, 'gave no answer'],
    ['no answer in time', new Promise(() => undefined), 'Timed out'],
  ])('counts %s as a failure', async (_, answer, words) => {
    const broker = await withBacklog(1, { maxAttempts: 1, timeoutMs: answer instanceof Promise ? 200 : 60_000 });
    const hook = await webhook(() => answer);
    await ok(`sub run s --drain --forward ${hook.url}`);
    expect(await letters(broker)).toMatchObject([{ error: expect.stringContaining(words) }]);
    expect(hook.requests.map(({ url }) => url)).not.toContain('/next');
  });

  it('spends no attempt while the target is down, busy or limiting, and waits as it asks', async () => {
    const broker = await withBacklog(3, { maxAttempts: 1, ordered: true });
    const port = await freePort();
    const running = start(`sub run s --drain --forward http://127.0.0.1:${port}`);
    await running.said('nothing is listening');
    const answers = [[503], [429, '', { 'retry-after': '1' }]];
    const { requests } = await webhook((_, number) => answers[number - 1] ?? [200], port);
    await running.ended;
    expect([requests.map(({ body }) => JSON.parse(body).id).join(''), await letters(broker)]).toEqual(['11123', []]);
    expect(requests[2].at - requests[1].at).toBeGreaterThanOrEqual(990);
  });

  it('pauses on 410 and keeps the backlog, with only a consume key', async () => {
    const broker = await withBacklog(20);
    const { url } = await serving({ broker });
    let status = 410;
    const hook = await webhook(() => [status]);
    start(`sub run s --forward ${hook.url} --url ${url}`, { env: { EVT_API_KEY: 'consume-secret' } });
    const paused = { pause: { reason: `${hook.url} answered 410 Gone` }, pending: 20, inFlight: 0, dead: 0 };
    await expect.poll(() => findSubscription(broker, 's')).toMatchObject(paused);
    status = 200;
    await resumeSubscription(broker, 's');
    await drained(broker, 's');
    expect(await letters(broker)).toEqual([]);
  });

  it("replies with the answer's body", async () => {
    const broker = await withBacklog(0);
    start(`sub run s --reply --forward ${(await webhook(() => [200, '{ "p": 1.10 }'])).url}`);
    expect(await request(broker, { type: 'Price.quote' }, { timeoutMs: 60_000 }, testSignal())).toBe('{"p":1.10}');
  });

  it('refuses a mistaken flag before it takes an event', async () => {
    const { url } = await webhook();
    const cases = [
      [['--forward', `${url.replace('http://', '')}/s3cret`], 'not an http'],
      [['--forward', url, '--header', 'Bearer s3cret'], 'not a valid header'],
      [['--forward', url, '--header', 'X-Key: $UNSET_HERE'], 'not set'],
      [['--exec', 'true', '--header', 'A: b'], 'goes with --forward'],
    ];
    for (const [flags, words] of cases) {
      const { code, stderr } = await evt(['sub', 'run', 's', ...flags]);
      expect([code, stderr, stderr.includes('s3cret')]).toEqual([2, expect.stringContaining(words as string), false]);
    }
  });

  it('reads Retry-After as seconds or a date', () => {
    const now = Date.parse('2027-01-01T00:00:00Z');
    const headers = ['120', 'Fri, 01 Jan 2027 00:01:00 GMT', '0', 'soon', undefined];
    expect(headers.map((header) => retryAfterMs(header, now))).toEqual([120_000, 60_000, 250, undefined, undefined]);
  });
});
