import { closeSync, openSync, readSync } from 'node:fs';
import { invalid } from './errors.js';

const MAX_BYTES = 4 * 1024 * 1024;

/** Reads a settings file, a secret or a certificate. The size is limited, because the path may name an endless pipe. */
export function readSmallFile(path: string): Buffer {
  const bytes = Buffer.allocUnsafe(MAX_BYTES + 1);
  const file = openSync(path, 'r');
  try {
    for (let length = 0; length <= MAX_BYTES; ) {
      const read = readSync(file, bytes, length, bytes.length - length, null);
      if (read === 0) return Buffer.from(bytes.subarray(0, length));
      length += read;
    }
    throw invalid('it is over the limit of 4 MiB');
  } finally {
    closeSync(file);
  }
}
