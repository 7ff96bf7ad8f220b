import { homedir } from 'node:os';
import { resolve } from 'node:path';
import { expect, it } from 'vitest';
import { absoluteSpec, checkCodecSpec } from '../../src/core/codecs/load.js';
import { refusal } from '../support/refusal.js';

it.each([
  ['br', { name: 'brotli' }],
  ['avro', { name: 'avro' }],
  ['proto:a#b/order.proto#shop.Order', { name: 'proto', argument: 'a#b/order.proto', message: 'shop.Order' }],
  ['registry:orders-value', { name: 'registry', argument: 'orders-value' }],
  ['exec:decode --at a:b # c', { name: 'exec', argument: 'decode --at a:b # c' }],
])('reads the spec %s', (spec, parts) => expect(checkCodecSpec(spec)).toEqual(parts));

it.each([
  ['msgpak', 'not a format', 'Did you mean msgpack? The formats are gzip, deflate'],
  ['constructor', 'not a format', 'exec:COMMAND'],
  ['gzip:9', 'takes nothing', 'gzip'],
  ['proto', 'names no file', 'proto:FILE'],
  ['proto:a.proto#', 'names no message', 'package.Message'],
  ['avro:', 'names no file', 'avro[:FILE]'],
  ['exec: ', 'names no command', 'exec:COMMAND'],
])('refuses the spec %s', (spec, message, hint) => expect(() => checkCodecSpec(spec)).toThrow(refusal(message, hint)));

it('makes only files absolute', () => {
  const specs = ['proto:a.proto#x.Y', 'avro:~/a.avsc', 'avro', 'registry:a', 'exec:./a'];
  expect(specs.map(absoluteSpec)).toEqual([
    `proto:${resolve('a.proto')}#x.Y`,
    `avro:${homedir()}/a.avsc`,
    ...specs.slice(2),
  ]);
});
