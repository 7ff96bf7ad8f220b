import { methodOf } from '../../core/broker/broker.js';
import { readExport } from '../../core/dead-letters/read-export.js';
import { type ImportCounts, importLetters } from '../../core/dead-letters/transfer.js';
import { EvtError, invalid } from '../../core/errors.js';
import { checkName } from '../../core/subscriptions/settings.js';
import { counted, formatCount } from '../../views/format.js';
import type { Context } from '../runtime/context.js';
import { openInput } from '../runtime/files.js';
import { REASON_FLAG, type Verb } from '../runtime/verb.js';

interface ImportFlags {
  file?: string;
  to?: string;
  reason?: string;
}

export function defineImport(dlq: Verb): void {
  dlq
    .verb('import [file]', 'store exported dead letters here, creating their subscriptions if need be')
    .option('-f, --file <file|->', 'the same as naming the file (default: stdin)')
    .flag('--to <subscription>', 'store them as dead letters of this subscription', (name) => checkName(name))
    .option(...REASON_FLAG)
    .examples(
      'evt dlq import billing.jsonl',
      'evt dlq export billing --context prod | evt dlq import --url sqlite:rehearsal.db',
    )
    .run(run);
}

function describe({ imported, duplicates, withoutEvent, created }: ImportCounts, where = ''): string {
  return [
    `Imported ${counted(imported, 'dead letter')}${where}`,
    duplicates > 0 && `${formatCount(duplicates)} already here`,
    withoutEvent > 0 && `${formatCount(withoutEvent)} left out for having no event`,
    created.length > 0 && `created subscription ${created.join(', ')}`,
  ]
    .filter(Boolean)
    .join('; ');
}

async function run(context: Context, named: string | undefined, { file, to, reason }: ImportFlags): Promise<void> {
  const { io } = context;
  if (named !== undefined && file !== undefined) throw invalid('Name one file to import');
  const path = named ?? file ?? (io.terminal.in ? undefined : '-');
  if (path === undefined) throw invalid('There is nothing to import', 'Name a file, or pipe in evt dlq export.');
  const input = openInput(path);
  const broker = await context.writableBroker();
  methodOf(broker, 'deadLetters', 'put', 'import dead letters');
  const read = () => readExport({ name: input.name, chunks: input.chunks() });
  if (input.isFile) for await (const _ of read()) io.progress(() => `Checking ${input.name}`);
  const { signal } = context;
  const counts: ImportCounts = { imported: 0, duplicates: 0, withoutEvent: 0, created: [] };
  const onProgress = () => io.progress(() => describe(counts));
  try {
    await importLetters(broker, read(), { counts, to, reason, onProgress }, signal);
    if (signal.aborted) throw new EvtError('failed', 'Interrupted', { hint: 'Importing again stores only the rest.' });
  } catch (error) {
    if (!(error instanceof EvtError)) throw error;
    const hint = [`Before that: ${describe(counts)}.`, error.hint].filter(Boolean).join(' ');
    throw new EvtError(error.kind, error.message, { hint, facts: { ...counts }, cause: error });
  }
  await io.result(counts, describe(counts, ` into ${await context.targetLabel()}`));
  if (counts.withoutEvent > 0) context.exitCode = 1;
}
