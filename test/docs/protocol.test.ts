import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { METHODS } from '../../src/brokers/remote/protocol.js';
import { ROOT } from '../support/files.js';

it('documents every method of the protocol', () => {
  const page = readFileSync(join(ROOT, 'docs/reference/protocol.md'), 'utf8');
  expect([...METHODS.keys()].filter((method) => !page.includes(`\`${method}\``))).toEqual([]);
});
