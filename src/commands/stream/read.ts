import { EvtError, quoted } from '../../core/errors.js';
import { linesOf } from '../../core/events/stored-event.js';
import { openStream, parseVersion, type VersionRange } from '../../core/streams/read.js';
import { unlessAborted } from '../../core/time/waiting.js';
import type { Context } from '../runtime/context.js';
import { eventPrinter } from '../runtime/event-printer.js';
import type { Verb } from '../runtime/verb.js';

export function defineRead(stream: Verb): void {
  stream
    .verb('read <name>', "print a stream's events in order")
    .flag('--from <version>', 'the first version to print; versions start at 0', parseVersion)
    .flag('--to <version>', 'the last version to print', parseVersion)
    .option('--meta', 'add the version, position and arrival time')
    .printsData()
    .examples('evt stream read order-123', 'evt stream read order-123 --from 10 --meta -o json')
    .run(run);
}

async function run(context: Context, name: string, flags: VersionRange & { meta?: boolean }): Promise<void> {
  const { io, signal } = context;
  const printer = eventPrinter(context, flags);
  const opened = await openStream(await context.broker(), name, flags, signal);
  if (!opened) {
    const hint = `See the streams: ${context.suggest('stream', 'list')}`;
    throw new EvtError('not-found', `There is no stream ${quoted(name)}`, { hint });
  }
  let left = Math.max(0, opened.version - (flags.from ?? 0) + 1);
  for await (const { events, meta } of opened.pages) {
    left -= events.length;
    await unlessAborted(printer.print({ lines: linesOf(events), meta }), signal);
  }
  if (left > 0) io.printNote(`${left} of these versions are no longer in the log`, 'yellow');
}
