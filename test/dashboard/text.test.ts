import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import stringWidth from 'string-width';
import { expect, it } from 'vitest';
import { escapeTerminal } from '../../src/core/escape-terminal.js';
import { splitFilter } from '../../src/ui/actions/filter.js';
import { KEY_TABLE } from '../../src/ui/keys.js';
import { styleOf } from '../../src/views/style.js';
import { clip, fit, unpainted, wrap } from '../../src/views/text-width.js';
import { ROOT } from '../support/files.js';

const style = styleOf(true);
const piece = fc.constantFrom('a', 'word', ' ', '注', '📦', 'é', 'e\u0301', '👩‍👩‍👧', '…', '▇', '1️⃣', '®');
const plain = fc.array(piece, { maxLength: 8 }).map((pieces) => escapeTerminal(pieces.join('')));
const painted = fc
  .array(fc.tuple(plain, fc.constantFrom(String, style.red, style.dim)))
  .map((runs) => runs.map(([text, paint]) => paint(text)).join(''));

it('never lets wide text out of its cell', () => {
  expect([7, 8, 10, 11].map((width) => clip('注文完了📦注文完了', width))).toEqual([
    '注文完…',
    '注文完…',
    '注文完了…',
    '注文完了📦…',
  ]);
  fc.assert(
    fc.property(painted, fc.integer({ min: 1, max: 40 }), (text, width) => {
      expect(stringWidth(fit(text, width))).toBe(width);
    }),
  );
});

it('wraps without losing a character or leaving a colour on', () => {
  fc.assert(
    fc.property(painted, fc.integer({ min: 4, max: 40 }), (text, width) => {
      const lines = [...wrap(text, width)];
      expect(unpainted(lines.join(''))).toBe(unpainted(text));
      for (const line of lines) {
        expect(stringWidth(line)).toBeLessThanOrEqual(width);
        expect(line.lastIndexOf('[39m')).toBeGreaterThanOrEqual(line.lastIndexOf('[31m'));
      }
    }),
  );
});

it.each([
  ['', [], undefined],
  ['Order.>, User.+', ['Order.>', 'User.+'], undefined],
  ['A.{x, y} B.(x|y)|C.# data.n > 1', ['A.{x, y}', 'B.(x|y)|C.#'], 'data.n > 1'],
  ['Order.* where data.total > 100', ['Order.*'], 'data.total > 100'],
  ['$.Order.* data.total > 100', ['$.Order.*'], 'data.total > 100'],
  ["Order.created subject = 'a where b'", ['Order.created'], "subject = 'a where b'"],
  ["type LIKE 'Ord%'", [], "type LIKE 'Ord%'"],
  ['"Object Created" New.type WHERE data.ok', ['Object Created', 'New.type'], 'data.ok'],
  [`'Order.*' --where 'data.total > 100'`, ['Order.*'], 'data.total > 100'],
])('reads the filter line %s', (text, words, where) => {
  expect(splitFilter(text, ['Order.created'])).toEqual({ words, where });
});

it('has the same keys in the manual as in the program', () => {
  const manual = readFileSync(join(ROOT, 'docs/guides/dashboard.md'), 'utf8');
  const rows = Object.entries(KEY_TABLE).flatMap(([section, bindings]) =>
    bindings.map(({ keys, does, writes }, at) => {
      const cells = [
        at === 0 ? `**${section}**` : '',
        keys.map((key) => `\`${key}\``).join(' '),
        does,
        writes ? 'yes' : '',
      ];
      return `| ${cells.join(' | ')} |`.replaceAll('  ', ' ');
    }),
  );
  expect(manual).toContain(`| Where | Keys | Does | Writes |\n|---|---|---|---|\n${rows.join('\n')}\n\n`);
});
