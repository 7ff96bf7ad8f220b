import { writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { expect } from 'vitest';
import { evt } from './cli.js';
import { inHome } from './files.js';

export const ORDER = '{"total": 1.10, "big":9007199254740993}';
export const GZIPPED_ORDER = gzipSync(ORDER);

/** Writes lines of text or records to a file, and returns its path. */
export function saved(...lines: (string | object)[]): string {
  const path = inHome(`${crypto.randomUUID()}.jsonl`);
  writeFileSync(path, lines.map((line) => (typeof line === 'string' ? line : JSON.stringify(line))).join('\n'));
  return path;
}

/** A line that holds a gzipped message from RabbitMQ, with a header of each kind. */
export const rabbitLine = (route: string) => ({
  message: {
    broker: 'rabbitmq',
    route,
    headers: { tenant: 'acme', 'two words': 'x', tries: '3', 'x-death': { base64: '' } },
    properties: { contentType: 'application/json', contentEncoding: 'gzip', appId: 'shop' },
    body: { base64: GZIPPED_ORDER.toString('base64') },
    wireHeaders: ['tenant', 'two words', { name: 'tries', type: 'b', decoded: 3, base64: 'Aw==' }],
  },
});

export async function expectRefusal(words: string[], cause: string | RegExp) {
  const { code, stderr } = await evt(words);
  expect(stderr).toMatch(cause);
  expect(code).toBe(2);
}
