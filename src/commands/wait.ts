import type { Start } from '../core/broker/log.js';
import { invalid, quoted } from '../core/errors.js';
import { newId } from '../core/events/prepare.js';
import { StoredEvent } from '../core/events/stored-event.js';
import { parsePath } from '../core/json/edit.js';
import type { Path } from '../core/json/navigate.js';
import { parsePattern } from '../core/patterns/pattern.js';
import { parseStart } from '../core/reading/start.js';
import { formatDuration, parseDuration } from '../core/time/durations.js';
import { parseTime } from '../core/time/instants.js';
import { correlated, expectedOfPattern } from '../core/waiting/condition.js';
import { type Arrival, describeCondition, WAIT_TIMEOUT_MS, wait } from '../core/waiting/wait.js';
import { compileListen, type Listen } from '../core/workflow/listen.js';
import { shellWord } from '../views/shell.js';
import type { Context } from './runtime/context.js';
import { dataOf, eventPrinter } from './runtime/event-printer.js';
import { openInput } from './runtime/files.js';
import { hintAtPatterns } from './runtime/pattern-hints.js';
import { WHERE_FLAG } from './runtime/selection-flags.js';
import type { Verb } from './runtime/verb.js';
import { startTrigger, type Trigger } from './wait-trigger.js';
import { readTask, type WorkflowFlags } from './workflow-file.js';

interface WaitFlags extends WorkflowFlags {
  any?: boolean;
  all?: boolean;
  sequence?: boolean;
  where?: string;
  correlate?: { path: Path }[];
  from?: Start;
  since?: number;
  timeout?: number;
  failOn?: string[];
  run?: string;
  own?: boolean;
  file?: string;
  meta?: boolean;
}

const MODES = ['any', 'all', 'sequence'] as const;

export function define(program: Verb): void {
  program
    .verb('wait [pattern...]', 'wait for events, print them and exit')
    .option('--any', 'end at the first match (the default)')
    .option('--all', 'end when each pattern has an event of its own')
    .option('--sequence', 'end when each pattern has had an event, in this order')
    .flag(...WHERE_FLAG)
    .repeated('--correlate <path>', 'an attribute or data path whose value the events must share', (text) => ({
      path: parsePath(text),
    }))
    .flag('--from <beginning|end|position>', 'count earlier events too', parseStart)
    .flag('--since <time>', 'count events that arrived at this time, or this long ago, or later', (text) =>
      parseTime(text),
    )
    .flag('--timeout <duration>', 'then exit 4 (default: 5m)', parseDuration)
    .repeated('--fail-on <pattern>', 'exit 1 if this comes first', parsePattern)
    .option('--run <command>', 'a shell command to start once listening, with a fresh EVT_CORRELATION_ID')
    .option('--own', 'count only events with that correlation id')
    .option('-f, --file <file|->', 'a Serverless Workflow listen block, in YAML or JSON')
    .option('--input <json|@file>', "what the block's expressions read")
    .option('--task <name>', 'which listen task, where the file has several')
    .option('--meta', 'add the position and arrival time of each event')
    .printsData()
    .examples(
      'evt wait Deploy.finished --fail-on Deploy.failed --timeout 10m',
      'evt wait Order.paid Order.shipped --all --correlate subject',
      `evt wait Invoice.created --own --run 'evt publish Order.created --set total=42'`,
      `evt wait --file listen.yaml --input '{"orderId":17}'`,
    )
    .run(run);
}

async function listenOf(context: Context, patterns: string[], flags: WaitFlags): Promise<Listen> {
  const [mode, second] = MODES.filter((name) => flags[name]);
  if (second) throw invalid(`--${mode} does not go with --${second}`);
  if (flags.from !== undefined && flags.since !== undefined) throw invalid('--from does not go with --since');
  if (flags.own && flags.run === undefined && !process.env.EVT_CORRELATION_ID)
    throw invalid('--own needs --run, or EVT_CORRELATION_ID to be set');
  if (flags.file !== undefined) {
    if (patterns.length > 0 || mode) throw invalid(`--file does not go with ${mode ? `--${mode}` : 'patterns'}`);
    return compileListen(await readTask(context, 'listen', openInput(flags.file), flags));
  }
  if (flags.input !== undefined || flags.task !== undefined) throw invalid('--input and --task need --file');
  if (patterns.length === 0)
    throw invalid('There is nothing to wait for', `Name a pattern, as in evt wait 'Order.*', or give --file.`);
  const list = patterns.find((text) => text.includes(',') && parsePattern(text).length > 1);
  if (list !== undefined && mode && mode !== 'any') {
    const each = parsePattern(list);
    throw invalid(
      `With --${mode}, ${quoted(list)} could mean each of these or any one of them`,
      `Write ${each.map(shellWord).join(' ')} for each, or ${shellWord(each.join('|'))} for any one.`,
    );
  }
  return {
    condition: { mode: mode ?? 'any', expected: patterns.map(expectedOfPattern) },
    timeoutMs: undefined,
    readsData: false,
  };
}

function printerOf(context: Context, { readsData }: Listen, flags: WaitFlags): (arrivals: Arrival[]) => Promise<void> {
  const { io } = context;
  const lines = (texts: string[]) => Buffer.from(texts.map((text) => `${text}\n`).join(''));
  if (readsData && io.format === undefined && !flags.meta && !io.terminal.out)
    return (arrivals) => io.writeJson(lines(arrivals.map(({ json }) => dataOf(StoredEvent.of(json)))));
  const printer = eventPrinter(context, flags);
  return (arrivals) =>
    printer.print({ lines: lines(arrivals.map(({ json }) => json)), meta: arrivals.flatMap(({ meta }) => meta ?? []) });
}

async function run(context: Context, patterns: string[], flags: WaitFlags): Promise<void> {
  const { io } = context;
  const listen = await listenOf(context, patterns, flags);
  const condition = correlated(
    listen.condition,
    (flags.correlate ?? []).map(({ path }) => path),
  );
  const print = printerOf(context, listen, flags);
  const timeoutMs = flags.timeout ?? listen.timeoutMs ?? WAIT_TIMEOUT_MS;
  const correlationId = flags.run === undefined ? process.env.EVT_CORRELATION_ID : newId();
  const broker = await context.broker();
  await context.approve('tail');
  await hintAtPatterns(
    broker,
    condition.expected.flatMap(({ patterns }) => patterns),
    io,
  );
  const failed = new AbortController();
  const signal = AbortSignal.any([context.signal, failed.signal]);
  const options = {
    start: flags.since === undefined ? flags.from : { time: flags.since },
    where: flags.where,
    correlationId: flags.own ? correlationId : undefined,
    failOn: flags.failOn,
    timeoutMs,
    onNotice: (notice: string) => io.printNote(notice, 'yellow'),
  };
  const batches = await wait(broker, condition, options, signal);
  io.printNote(
    `Waiting up to ${formatDuration(timeoutMs)} for ${describeCondition(condition)} on ${await context.targetLabel()}`,
  );
  let trigger: Trigger | undefined;
  try {
    if (flags.run !== undefined) trigger = startTrigger(context, flags.run, { correlationId, timeoutMs, failed });
    for await (const arrivals of batches) await print(arrivals);
    await trigger?.finished();
  } catch (error) {
    throw failed.signal.aborted ? failed.signal.reason : error;
  } finally {
    trigger?.stop();
  }
}
