import type { Broker } from '../core/broker/broker.js';
import type { ExpectedVersion } from '../core/broker/log.js';
import { lineageFromEnvironment } from '../core/delivery/lineage.js';
import { EvtError, invalid, quoted } from '../core/errors.js';
import { buildEvent, type Draft } from '../core/events/build.js';
import type { PreparedEvent } from '../core/events/prepare.js';
import { parseTraceContext } from '../core/events/trace-context.js';
import { readEvents } from '../core/publishing/input.js';
import { admitAll, eventCheckFor, publishAtomically, withRefusalEvents } from '../core/publishing/publish.js';
import { countResults, type PublishCounts, publishAll } from '../core/publishing/publish-all.js';
import { flagOf, parseCount } from '../core/subscriptions/settings.js';
import { counted, formatCount } from '../views/format.js';
import type { Context } from './runtime/context.js';
import { draftOf, type EventFlags, withEventFlags } from './runtime/event-flags.js';
import { openInput } from './runtime/files.js';
import { parseRate, type Verb } from './runtime/verb.js';

interface PublishFlags extends EventFlags {
  file?: string;
  stream?: string;
  expectVersion?: ExpectedVersion;
  count?: number;
  rate?: number;
  input?: string;
  task?: string;
}

type Batches = AsyncIterable<PreparedEvent[]> | Iterable<PreparedEvent[]>;

/** The flags allowed when no type is given. The file then holds complete events, which flags cannot alter. */
const FLAGS_WITHOUT_TYPE = ['file', 'rate', 'delay', 'expectVersion', 'input', 'task'];
const COPIES_A_BATCH_BYTES = 1024 * 1024;

function parseExpectedVersion(text: string): ExpectedVersion {
  if (text === 'none' || text === 'exists') return text;
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw invalid(`${quoted(text)} is not a version, none or exists`);
}

export function define(program: Verb): void {
  withEventFlags(program.verb('publish [type]', 'publish an event, or the events in a file'))
    .option(
      '-f, --file <file|->',
      'CloudEvents as one object, an array or JSON Lines; with a type, each record is the data; or a Serverless Workflow emit block',
    )
    .option('--input <json|@file>', "what an emit block's expressions read")
    .option('--task <name>', 'which emit task, where the file has several')
    .option('--stream <name>', 'append to this event-sourced stream')
    .flag(
      '--expect-version <n|none|exists>',
      'store all or nothing, and only if the stream is at this version',
      parseExpectedVersion,
    )
    .flag('--count <n>', 'publish n copies, each with its own id', parseCount)
    .flag('--rate <n>', 'events a second', parseRate)
    .examples(
      `evt publish Order.created --data '{"total":42}' --subject order-1`,
      'evt publish Order.created --set total=42 --set city=Lyon',
      'evt publish --file events.jsonl',
      `evt publish --file emit.yaml --input '{"orderId":17}'`,
      'evt tail --no-follow | evt publish --url sqlite:copy.db',
    )
    .run(run);
}

function checkFlags(type: string | undefined, file: string | undefined, flags: PublishFlags): void {
  const stray = type === undefined && Object.keys(flags).find((flag) => !FLAGS_WITHOUT_TYPE.includes(flag));
  if (stray)
    throw invalid(`--${flagOf(stray)} needs a type`, `Name one: evt publish Order.created --${flagOf(stray)} ...`);
  if (type === undefined && file === undefined)
    throw invalid('There is nothing to publish', 'Name a type, as in evt publish Order.created, or give --file.');
  const forOne =
    file === undefined ? undefined : (['data', 'count', 'id'] as const).find((flag) => flags[flag] !== undefined);
  if (forOne) throw invalid(`--${forOne} does not go with --file`);
  if (type !== undefined && (flags.input ?? flags.task) !== undefined)
    throw invalid('--input and --task are for an emit block, which names its own type');
  if (flags.id !== undefined && (flags.count ?? 1) > 1)
    throw invalid('With --id every copy after the first would be a duplicate', 'Leave out --id or --count.');
  if (type !== undefined && flags.expectVersion !== undefined && flags.stream === undefined)
    throw invalid('--expect-version needs --stream');
}

async function run(context: Context, type: string | undefined, flags: PublishFlags): Promise<void> {
  const { io } = context;
  const file = flags.file ?? (type === undefined && !io.terminal.in ? '-' : undefined);
  checkFlags(type, file, flags);
  const opened = file === undefined ? undefined : openInput(file);
  const { input, emitted } =
    opened && type === undefined
      ? await (await import('./publish-emit.js')).readEmitOrEvents(context, opened, flags)
      : { input: opened };
  const draft =
    type === undefined
      ? undefined
      : { ...(await draftOf(type, input ? { ...flags, set: [] } : flags)), stream: flags.stream };
  const sample = draft && buildEvent(draft);
  const broker = await context.writableBroker();
  await context.approve('publish', (draft ?? emitted)?.type);

  const counts: PublishCounts = { published: 0, duplicates: 0 };
  await withRefusalEvents(broker, async () => {
    if (emitted) {
      await admitAll(broker, [emitted]);
      await store(context, broker, [[emitted]], { ...flags, counts, total: 1 });
    } else if (input) {
      const { depth, traceparent, tracestate } = lineageFromEnvironment();
      const template = {
        draft: draft ?? { delayMs: flags.delay, depth: flags.delay ? undefined : depth },
        trace: parseTraceContext(traceparent, tracestate),
        assignments: flags.set ?? [],
      };
      const checkEvent = await eventCheckFor(broker);
      const read = () => readEvents(broker, { name: input.name, chunks: input.chunks() }, template, checkEvent);
      const total = input.isFile ? await checkFile(context, input.name, read()) : undefined;
      await store(context, broker, read(), { ...flags, counts, total });
    } else {
      await admitAll(broker, [sample as PreparedEvent]);
      await store(context, broker, copies(draft as Draft, sample as PreparedEvent, flags), {
        ...flags,
        counts,
        total: flags.count ?? 1,
      });
    }
  });
  await printCounts(context, counts, (draft ?? emitted)?.type);
}

async function checkFile({ io }: Context, name: string, batches: Batches): Promise<number> {
  let total = 0;
  for await (const events of batches) {
    total += events.length;
    io.progress(() => `Checking ${name}: ${counted(total, 'event')}`);
  }
  return total;
}

/** Yields copies of the event, each built just before it is sent so that it has its own id and an accurate time. */
function* copies(
  draft: Draft,
  first: PreparedEvent,
  { count = 1, rate = Number.POSITIVE_INFINITY }: PublishFlags,
): Generator<PreparedEvent[]> {
  yield [first];
  const most = Math.ceil(Math.min(COPIES_A_BATCH_BYTES / first.bytes.length, rate / 20));
  for (let left = count - 1; left > 0; left -= most)
    yield Array.from({ length: Math.min(left, most) }, () => buildEvent(draft));
}

async function store(
  context: Context,
  broker: Broker,
  batches: Batches,
  options: PublishFlags & { counts: PublishCounts; total: number | undefined },
): Promise<void> {
  const { counts, total, rate, expectVersion } = options;
  if (expectVersion !== undefined || total === 1) {
    const { events, results } = await publishAtomically(broker, batches, expectVersion);
    return countResults(counts, events, results);
  }
  const { io, signal } = context;
  const soFar = () =>
    `${formatCount(counts.published)}${total === undefined ? '' : ` of ${formatCount(total)}`} published, ${counted(counts.duplicates, 'duplicate')}`;
  try {
    await publishAll(broker, batches, { counts, rate, onProgress: () => io.progress(soFar) }, signal);
    if (signal.aborted) throw new EvtError('failed', 'Interrupted');
  } catch (error) {
    if (!(error instanceof EvtError)) throw error;
    const { published, duplicates, unconfirmed } = counts;
    const doubt = unconfirmed && `Up to ${formatCount(unconfirmed)} more may have been stored.`;
    const hint = [`Before that: ${soFar()}.`, doubt, error.hint].filter(Boolean).join(' ');
    throw new EvtError(error.kind, error.message, {
      hint,
      facts: { ...error.facts, batch: undefined, published, duplicates, unknown: unconfirmed || undefined },
      cause: error,
    });
  }
}

function printCounts(
  { io }: Context,
  { published, duplicates, latest }: PublishCounts,
  type: string | undefined,
): Promise<void> {
  const streamVersion = latest?.result.streamVersion;
  const version = streamVersion === undefined ? '' : `; the stream is at version ${streamVersion}`;
  const isUnknown = latest?.result.mayBeDuplicate;
  const reported = { published, duplicates: isUnknown ? null : duplicates };
  if (!latest || published + duplicates > 1) {
    const known = duplicates === 0 ? '' : `; ${counted(duplicates, 'duplicate')} left out`;
    const repeats = isUnknown ? ', including any duplicates, which this broker drops without saying so' : known;
    return io.result({ ...reported, streamVersion }, `Published ${counted(published, 'event')}${repeats}${version}`);
  }
  const name = type === undefined ? latest.id : `${type} ${latest.id}`;
  const sentence = published === 1 ? `Published ${name}${version}` : `Duplicate: ${name} is already stored`;
  return io.result({ ...reported, id: latest.id, position: latest.result.position, streamVersion }, sentence);
}
