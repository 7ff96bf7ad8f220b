import { expect, it } from 'vitest';
import { type Column, layOutTable } from '../../src/views/table.js';

const columns: Column<string[]>[] = [
  { title: 'ID', text: ([id]) => id },
  { title: 'AGE', text: ([, age]) => age, optional: true },
  { title: 'ERROR', text: ([, , error]) => error, minWidth: 6 },
];
const row = ['dl-1000', '2s', 'Timed out at the gateway'];

it.each([
  [undefined, row],
  [24, ['dl-1000', '2s', 'Timed out…']],
  [19, ['dl-1000', 'Timed out…']],
  [5, ['dl-1000', 'Timed…']],
])('fits a table to %s cells by cutting text and then dropping columns, and never cuts an id', (width, cells) => {
  expect(layOutTable(columns, [row], width).cells).toEqual([cells]);
});
