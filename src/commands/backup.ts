import { methodOf } from '../core/broker/broker.js';
import { formatBytes } from '../views/bytes.js';
import { commandLine } from '../views/shell.js';
import type { Context } from './runtime/context.js';
import type { Verb } from './runtime/verb.js';

export function define(program: Verb): void {
  program
    .verb('backup <file>', 'copy the embedded store to a new file while it is in use')
    .examples('evt backup evt-2027-01-31.db', 'evt backup shop.db --context demo')
    .run(run);
}

async function run(context: Context, file: string): Promise<void> {
  const { io } = context;
  const { bytes } = await methodOf(await context.broker(), 'maintenance', 'backup', 'make a backup')(file);
  await io.result({ file, bytes }, `Copied ${await context.targetLabel()} to ${file} (${formatBytes(bytes)})`);
  if (!io.json) io.printNote(`It is a store of its own: ${commandLine(['status', '--url', `sqlite:${file}`])}`);
}
