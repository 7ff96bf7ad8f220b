import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { ok } from '../support/cli.js';
import { writeInHome } from '../support/files.js';
import { REDIS_SERVER, startRedis } from '../support/redis.js';

const SECRETS = ['hunter2', 'Bearer abc', 'sid=42', 'k-991', 'c-7', 'inner-secret'];

it("reads decoded payloads backward in parts on evt's own broker, and keeps their order", async () => {
  const event = (n: number) => {
    const data_base64 = gzipSync(`{"n":${n},"pad":"${'x'.repeat(5_000_000)}"}`).toString('base64');
    return `${JSON.stringify({ type: 'Order.created', data_base64 })}\n`;
  };
  await ok('publish --file -', { input: [1, 2, 3, 4, 5, 6, 7].map(event).join('') });
  const { lines } = await ok([
    'tail',
    '--no-follow',
    '--decode',
    'cbor',
    '-o',
    'pretty',
    '--last',
    '2',
    '--where',
    'data.n < 6',
  ]);
  expect(lines.map((line) => /"n":(\d)/.exec(line)?.[1])).toEqual(['4', '5']);
});

describe.skipIf(!REDIS_SERVER)('in pretty output', () => {
  async function withEntries() {
    const redis = await startRedis();
    writeInHome('config.json', JSON.stringify({ mask: ["headers['X-Customer']"] }));
    await redis.group('orders', 'billing');
    const fields = {
      data: gzipSync('{"n":1,"password":"hunter2"}'),
      Authorization: 'Bearer abc',
      'Set-Cookie': 'sid=42',
      'X-Api-Key': 'k-991',
      'x-customer': 'c-7',
      context: '{"user":"ada","token":"inner-secret"}',
      'ti\x1btle': 'a\u009b31m\nb',
    };
    await redis.client.xadd('orders', '1-0', ...Object.entries(fields).flat());
    await redis.client.xadd('orders', '2-0', 'data', '{"n":2,"password":"hunter2"}', 'tenant', 'acme');
    await redis.client.xadd('orders', '3-0', 'n', '3', 'password', 'hunter2', 'x-customer', 'c-7');
    await redis.client.xadd('orders', '4-0', 'data', fields.data.subarray(0, 20));
    return redis;
  }

  it('tail --meta shows each message once, masked and escaped, and plain tail says why a body is not decoded', async () => {
    const { words } = await withEntries();
    const { stdout, lines } = await ok(words('tail --no-follow --meta -o pretty'));
    expect([lines[1], lines[3], lines[5]]).toEqual([
      '  route=orders format=json encoding=gzip  headers: Authorization=•••••• Set-Cookie=•••••• X-Api-Key=•••••• ' +
        'x-customer=•••••• context={"user":"ada","token":"••••••"} ti\\u001btle=a\\u009b31m\\nb',
      '  route=orders format=json  headers: tenant=acme',
      '  route=orders format=fields',
    ]);
    for (const secret of SECRETS) expect(stdout).not.toContain(secret);
    const revealed = await ok(words('tail --no-follow --meta -o pretty --reveal'));
    for (const secret of SECRETS) expect(revealed.stdout).toContain(secret);
    const plain = await ok(words('tail --no-follow -o pretty'));
    expect(plain.lines).toHaveLength(4);
    expect(plain.lines[3]).toContain('Not decoded: gzip: it ends too early (20 bytes of binary data)');
  });

  it("dlq show and a replay's preview show the message", async () => {
    const { words, fail } = await withEntries();
    await fail('orders', 'billing');
    const shown = await ok(words('dlq show 1-0 -o pretty'));
    expect(shown.stdout).toMatch(
      /Message\n +route +orders\n +format +json\n +encoding +gzip\nHeaders\n +Authorization +••••••\n/,
    );
    const preview = await ok(words('dlq replay --dry-run -o pretty --set data.n=5 --where', 'data.n = 1'));
    expect(preview.stdout).toContain('route=orders format=json encoding=gzip  headers: Authorization=••••••');
    for (const secret of SECRETS) expect(shown.stdout + preview.stdout).not.toContain(secret);
  });

  it('reads backward in parts when bodies expand greatly, and keeps their order', async () => {
    const { client, words } = await startRedis();
    for (let n = 1; n <= 9; n++)
      await client.xadd('orders', `${n}-0`, 'data', gzipSync(`{"n":${n},"pad":"${'x'.repeat(5_000_000)}"}`));
    const { lines } = await ok(words('tail --no-follow --meta -o pretty --last 3 --where', 'data.n % 2 = 0'));
    expect(lines.flatMap((line) => /#(\d).*"n":(\d)/.exec(line)?.slice(1).join() ?? [])).toEqual(['4,4', '6,6', '8,8']);
  });
});
