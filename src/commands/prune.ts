import type { PruneResult } from '../core/broker/maintenance.js';
import { invalid } from '../core/errors.js';
import { planPrune, runPrune } from '../core/operations/prune.js';
import { matchesEverything } from '../core/patterns/match.js';
import { normalizePatterns } from '../core/patterns/pattern.js';
import { parseTime } from '../core/time/instants.js';
import { formatBytes } from '../views/bytes.js';
import { counted, formatCount, formatMoment } from '../views/format.js';
import type { Context } from './runtime/context.js';
import { hintAtPatterns } from './runtime/pattern-hints.js';
import { DRY_RUN_FLAG, REASON_FLAG, type Verb } from './runtime/verb.js';

interface PruneFlags {
  before?: number;
  olderThan?: number;
  stream?: string[];
  dryRun?: boolean;
  reason?: string;
}

export function define(program: Verb): void {
  program
    .verb('prune [pattern...]', 'remove old events that no subscription needs and no dead letter holds')
    .flag('--before <time>', 'events that arrived before this time, or this long ago', (text) => parseTime(text))
    .flag('--older-than <duration>', 'the same as --before', (text) => parseTime(text))
    .repeated('--stream <name>', 'prune only this event-sourced stream; without it, streams are spared', String)
    .option(...DRY_RUN_FLAG)
    .option(...REASON_FLAG)
    .examples('evt prune --before 30d --dry-run', `evt prune 'Metric.*' --before 2027-01-01 --yes`)
    .run(run);
}

const sizeOf = ({ events, bytes }: PruneResult) => `${counted(events, 'event')} (${formatBytes(bytes)})`;

async function run(context: Context, typed: string[], flags: PruneFlags): Promise<void> {
  const { io, signal } = context;
  const { dryRun, reason, stream: streams = [] } = flags;
  const before = flags.before ?? flags.olderThan;
  if (before === undefined || (flags.before !== undefined && flags.olderThan !== undefined))
    throw invalid('Say once how old an event must be', 'Write it like: evt prune --before 30d');
  const patterns = normalizePatterns(typed);
  const broker = await context.writableBroker(flags);
  await hintAtPatterns(broker, patterns, io);
  const counting = (soFar: PruneResult) => io.progress(() => `Counting: ${sizeOf(soFar)}`);
  const plan = await planPrune(broker, { before, patterns, streams }, counting, signal);
  const nothingYet = { selected: plan.events, pruned: 0, bytes: plan.bytes, kept: plan.kept, dryRun };
  const kept = `Kept: ${counted(plan.kept, 'old event')} that a subscription, a dead letter or a stream needs.`;
  if (plan.events === 0) return io.result(nothingYet, `Nothing to prune.${plan.kept > 0 ? ` ${kept}` : ''}`);
  const preview = [
    `Prune ${sizeOf(plan)} on ${await context.targetLabel()}`,
    `They arrived before ${formatMoment(before)}${matchesEverything(patterns) ? '' : `, and match ${patterns.join(', ')}`}.`,
    streams.length > 0 && `They all belong to stream ${streams.join(', ')}.`,
    plan.kept > 0 && kept,
    'They can never be read or delivered again.',
  ]
    .filter(Boolean)
    .join('\n  ');
  if (dryRun) return io.result(nothingYet, `${preview}\nDry run: nothing was changed.`);
  io.printNote(preview);
  await context.confirm(`Prune ${formatCount(plan.events)}?`);
  const onProgress = ({ events }: PruneResult) =>
    io.progress(() => `Pruned ${formatCount(events)} of ${formatCount(plan.events)}`);
  const done = await runPrune(broker, plan, { reason, onProgress }, signal);
  const isCutShort = done.resumeAfter !== undefined;
  await io.result(
    { selected: plan.events, pruned: done.events, bytes: done.bytes, kept: done.kept },
    `Pruned ${sizeOf(done)}${isCutShort ? '; interrupted, so run it again to carry on' : ''}`,
  );
  if (isCutShort) context.exitCode = 1;
}
