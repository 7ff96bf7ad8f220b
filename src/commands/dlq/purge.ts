import { methodOf } from '../../core/broker/broker.js';
import { preparePurge } from '../../core/dead-letters/prepare.js';
import type { Context } from '../runtime/context.js';
import { DRY_RUN_FLAG, REASON_FLAG, type Verb } from '../runtime/verb.js';
import { type MoveFlags, moveLetters, printMoves, showProgress } from './move-letters.js';
import { selectorOf, withSelectorFlags } from './selector-flags.js';

export function definePurge(dlq: Verb): void {
  withSelectorFlags(dlq.verb('purge [subscription]', 'delete dead letters for good'))
    .option(...DRY_RUN_FLAG)
    .option(...REASON_FLAG)
    .examples('evt dlq purge billing --id dl-17', 'evt dlq purge --expired --yes')
    .run(run);
}

async function run(context: Context, name: string | undefined, flags: MoveFlags): Promise<void> {
  const broker = await context.writableBroker(flags);
  methodOf(broker, 'deadLetters', 'remove', 'purge dead letters');
  await context.approve('list-letters', name);
  await moveLetters(context, flags, {
    verb: 'purge',
    selector: selectorOf(name, flags),
    async prepare(plan) {
      const { preview, run: purge } = await preparePurge(broker, plan, flags.reason);
      return {
        lines: preview.notes,
        run: async () => printMoves(context, 'purge', await purge(context.signal, showProgress(context, 'purge'))),
      };
    },
  });
}
