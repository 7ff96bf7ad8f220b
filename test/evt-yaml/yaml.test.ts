import { describe, expect, it } from 'vitest';
import { readYaml } from '../../src/core/yaml.js';

const read = (text: string | Buffer) => readYaml(Buffer.from(text), 'a.yaml');

describe('readYaml', () => {
  it('keeps big integers, decimals and key order exact', async () => {
    const file = await read('data:\n  b: 9007199254740993\n  2: 1.10\n  a: [0x10, no, ~, 2027-01-01]\n');
    expect(file.value).toEqual({ data: { b: 9007199254740993n, 2: 1.1, a: [16, 'no', null, '2027-01-01'] } });
    expect(file.jsonAt(['data'])).toBe('{"b":9007199254740993,"2":1.10,"a":[16,"no",null,"2027-01-01"]}');
    expect(file.jsonAt(['nothing'])).toBeUndefined();
  });

  it('follows aliases and merges', async () => {
    const file = await read('a: &base\n  x: 1.50\nb:\n  <<: *base\n  y: 2\nc: *base\n');
    expect(file.jsonAt(['b'])).toBe('{"x":1.50,"y":2}');
    expect(file.placeOf(['c', 'x'])).toMatch(/line 2$/);
  });

  it('finds the line of a key or an item, or of the nearest one around it', async () => {
    const file = await read('\uFEFF# note\r\na:\r\n\r\n  list:\r\n    - x\r\n    - y: 1\r\n      z: 2');
    expect(
      [['a'], ['a', 'list', 1], ['a', 'list', 1, 'z'], ['a', 'list', 9]].map((path) =>
        Number(file.placeOf(path).split(' ').at(-1)),
      ),
    ).toEqual([2, 6, 7, 4]);
  });

  it.each([
    ['a: 1\nb: [\n', /a.yaml, line \d: Invalid YAML/],
    ['a: 1\nb: 2\na: 3', /line 3: "a" is given twice/],
    ['a:\n\tb: 1', /line 2: Invalid YAML: Tabs/],
    ['a: 1\nb: *.created', /line 2: YAML reads \*\.created as an alias/],
    ['a: &x [*x]', /contains itself/],
    ['a: 1\n---\nb: 2', /line 2: .*second document/],
    [Buffer.from('\uFEFFa: 1', 'utf16le'), /UTF-16/],
    [Buffer.from('a: café', 'latin1'), /not UTF-8/],
    ['#'.repeat(2 ** 20 + 1), /limit of 1 MiB/],
  ])('names the cause and the place of a fault (%#)', async (text, message) => {
    await expect(read(text)).rejects.toThrow(message);
  });
});
