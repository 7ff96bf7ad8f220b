import { removeSchedule } from '../../core/schedules/change.js';
import type { Context } from '../runtime/context.js';
import { REASON_FLAG, type Verb } from '../runtime/verb.js';

export function defineRemove(schedule: Verb): void {
  schedule
    .verb('remove <name>', 'remove a schedule; the events that it has published stay')
    .alias('rm')
    .option(...REASON_FLAG)
    .examples('evt schedule remove report')
    .run(run);
}

async function run(context: Context, name: string, flags: { reason?: string }): Promise<void> {
  const { io } = context;
  const { schedule, timeZone, origin } = await removeSchedule(await context.writableBroker(), name, flags.reason);
  await io.result({ name, removed: true }, `Removed ${name} (${schedule}, ${timeZone})`);
  if (origin === 'file')
    io.printNote('It came from evt.yaml, and the next apply adds it again unless it is taken out there.');
  if (origin === 'code') {
    const command = context.suggest('sub', 'delete', name);
    io.printNote(
      `Its program adds it again when it next starts. If that is gone, delete its subscription too: ${command}`,
    );
  }
}
