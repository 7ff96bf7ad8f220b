import { closeSync, createReadStream, fstatSync, openSync, readSync } from 'node:fs';
import { fileProblem, invalid } from '../../core/errors.js';
import { MAX_EVENT_BYTES } from '../../core/limits.js';

const CHUNK_BYTES = 1024 * 1024;

export interface Input {
  /** What errors call it. */
  name: string;
  /** A regular file, which can be read twice. Anything else is a pipe. */
  isFile: boolean;
  chunks(): AsyncIterable<Buffer>;
}

/** Opens a file, or stdin for `-`. Every reading of a file covers the bytes that it had when it was opened. */
export function openInput(path: string): Input {
  if (path === '-') return { name: 'stdin', isFile: false, chunks: () => process.stdin };
  let descriptor: number;
  try {
    descriptor = openSync(path, 'r');
  } catch (error) {
    throw invalid(`Cannot read ${path}: ${fileProblem(error)}`);
  }
  const stats = fstatSync(descriptor);
  if (stats.isDirectory()) {
    closeSync(descriptor);
    throw invalid(`Cannot read ${path}: it is a folder`);
  }
  if (!stats.isFile()) return { name: path, isFile: false, chunks: () => createReadStream('', { fd: descriptor }) };
  return { name: path, isFile: true, chunks: () => fileChunks(descriptor, stats.size) };
}

async function* fileChunks(descriptor: number, size: number): AsyncGenerator<Buffer> {
  for (let at = 0; at < size; ) {
    // Lets signals and finished writes be seen between chunks.
    if (at > 0) await new Promise(setImmediate);
    const chunk = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, size - at));
    const length = readSync(descriptor, chunk, 0, chunk.length, at);
    if (length === 0) return;
    at += length;
    yield chunk.subarray(0, length);
  }
}

/** Reads just past `most` bytes, which is enough to refuse it. */
export async function readStart(input: Input, most: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of input.chunks()) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > most) break;
  }
  return Buffer.concat(chunks);
}

/** All of a small input. Indentation may make it longer than the event that it becomes. */
export async function readWhole(input: Input): Promise<Buffer> {
  const most = 4 * MAX_EVENT_BYTES;
  const bytes = await readStart(input, most);
  if (bytes.length > most) throw invalid(`${input.name} is over the limit of 8 MiB`);
  return bytes;
}
