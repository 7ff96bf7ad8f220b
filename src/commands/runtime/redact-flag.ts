import type { Broker } from '../../core/broker/broker.js';
import { parseRedactedPath, type RedactedPath } from '../../core/redaction/paths.js';
import type { Redactor } from '../../core/redaction/redactor.js';
import { counted } from '../../views/format.js';
import type { Io } from './io.js';

export const REDACT_FLAG = [
  '--redact <path>',
  "replace this value wherever a record has it, such as data.customer.email or headers['x-token']",
  parseRedactedPath,
] as const;

export async function openRedactor(paths: RedactedPath[] | undefined, broker: Broker): Promise<Redactor | undefined> {
  return paths && new (await import('../../core/redaction/redactor.js')).Redactor(paths, broker.decoder);
}

/** Says how many records were left out, and throws if a path matched nothing. */
export function concludeRedaction(redactor: Redactor, io: Io): void {
  const { count, reason } = redactor.leftOut;
  if (count > 0)
    io.printNote(
      `Left out ${counted(count, 'record')} that could not be scrubbed (${count === 1 ? '' : 'the first: '}${reason}).`,
      'yellow',
    );
  redactor.conclude();
}
