import { embeddedUrl } from '../../brokers/home.js';
import { planTake, runTake } from '../../core/dead-letters/take.js';
import { parseCount } from '../../core/subscriptions/settings.js';
import { counted, formatCount } from '../../views/format.js';
import type { Context } from '../runtime/context.js';
import { DRY_RUN_FLAG, REASON_FLAG, type Verb } from '../runtime/verb.js';

interface TakeFlags {
  limit?: number;
  dryRun?: boolean;
  reason?: string;
}

export function defineTake(dlq: Verb): void {
  dlq
    .verb('take [subscription]', 'move dead letters that cannot be listed in place into the embedded store')
    .flag('--limit <n>', 'only the oldest n', parseCount)
    .option(...DRY_RUN_FLAG)
    .option(...REASON_FLAG)
    .examples('evt dlq take billing --url amqp://localhost', 'evt dlq take orders.fifo --context prod --limit 100')
    .run(run);
}

async function run(context: Context, name: string | undefined, flags: TakeFlags): Promise<void> {
  const { io, signal } = context;
  const broker = await context.writableBroker(flags);
  const plan = await planTake(broker, name, flags.limit);
  const isKnown = plan.queues.every(({ count }) => count !== null);
  const selected = isKnown ? plan.queues.reduce((sum, { count }) => sum + (count ?? 0), 0) : null;
  const nothingYet = { selected, taken: 0, dryRun: flags.dryRun };
  if (selected === 0) return io.result(nothingYet, 'No dead letters to take.');
  const preview = [
    `Take ${counted(selected, 'dead letter')} from ${await context.targetLabel()}`,
    ...plan.queues.map(({ queue, count, note }) => `${formatCount(count)} from ${queue}${note ? `, ${note}` : ''}`),
    `They leave the broker, and the only copy is then on this machine, in ${embeddedUrl()}`,
  ].join('\n  ');
  if (flags.dryRun) return io.result(nothingYet, `${preview}\nDry run: nothing was changed.`);
  io.printNote(preview);
  await context.confirm('Take them?');
  let taken = 0;
  const onProgress = (count: number) => {
    taken = count;
    io.progress(() => `Took ${formatCount(count)} of ${formatCount(selected)}`);
  };
  await runTake(broker, plan, { reason: flags.reason, onProgress }, signal).finally(() =>
    io.result({ selected, taken }, `Took ${counted(taken, 'dead letter')}`),
  );
  if (signal.aborted) {
    io.printNote('Interrupted. The rest are still on the broker.', 'yellow');
    context.exitCode = 1;
  }
  if (taken > 0)
    io.printNote(`See them with: ${context.suggest('dlq', 'list', ...(name === undefined ? [] : [name]))}`);
}
