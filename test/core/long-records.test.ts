import { describe, expect, it, vi } from 'vitest';
import { readRecords } from '../../src/core/json/records.js';
import { scanJson } from '../../src/core/json/scan.js';
import { MAX_EVENT_BYTES } from '../../src/core/limits.js';

vi.mock('../../src/core/json/scan.js', async (original) => {
  const real = await original<{ scanJson: typeof scanJson }>();
  return { ...real, scanJson: vi.fn(real.scanJson) };
});

const PIECE_BYTES = 16 * 1024;

/** Reads the text in pieces from a pipe that then stays open, and returns its first record. */
async function firstRecord(text: string) {
  vi.mocked(scanJson).mockClear();
  function* chunks() {
    const bytes = Buffer.from(text);
    for (let at = 0; at < bytes.length; at += PIECE_BYTES) yield bytes.subarray(at, at + PIECE_BYTES);
    throw new Error('The reader asked for more input, and would have waited');
  }
  for await (const [record] of readRecords({ name: 'in', chunks: chunks(), convert: ({ bytes }) => `${bytes}` }))
    return record;
}

const bytesScanned = () => vi.mocked(scanJson).mock.calls.reduce((sum, [bytes, at = 0]) => sum + bytes.length - at, 0);

describe('a long record that arrives in pieces', () => {
  it.each([
    ['a string', { data: 'x'.repeat(2e6) }, 0],
    ['a string of brackets, quotes and backslashes', { data: '}\\"]\n'.repeat(3e5) }, 0],
    ['small objects', { data: Array(3e5).fill({ a: {} }) }, 0],
    ['indented objects', { data: Array(1e5).fill({ a: 1 }) }, 1],
    ['a bare string', 'x y'.repeat(7e5), 0],
  ])('is scanned a few times at most, and is read as soon as it ends: %s', async (_, value, indent) => {
    const text = `${JSON.stringify(value, null, indent)}\n`;
    expect((await firstRecord(text)) === JSON.stringify(value)).toBe(true);
    expect(bytesScanned()).toBeLessThan(4 * text.length);
  });

  it('is refused at the end of its line if a string is left open', async () => {
    await expect(firstRecord(`{"data":"${'x'.repeat(3e5)}\n`)).rejects.toThrow('in, line 1: Invalid JSON');
  });

  it('is refused at the limit', async () => {
    const text = `{"data":"${'x'.repeat(4 * MAX_EVENT_BYTES)}`;
    await expect(firstRecord(text)).rejects.toThrow('over the limit of 8 MiB');
    expect(bytesScanned()).toBeLessThan(4 * text.length);
  });
});
